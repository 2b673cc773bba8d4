import { threadId } from 'node:worker_threads';
import { currentThread, type EventListener, internedString } from '@heddle/per-thread';
import type { OpDescription } from '../table/op.js';
import {
  type Activity,
  ASYNC,
  AT,
  ATTRIBUTES,
  FAILED,
  type Field,
  FIELDS,
  HAS_METADATA,
  PAYLOAD,
  type Sink,
  TEXT,
} from './records.js';
import { unpack } from './texts.js';

/** Which records belong to a recording. */
export interface Selection {
  readonly bit: number;
  readonly since: number;
  readonly domain: string | undefined;
  readonly ops: readonly string[] | undefined;
  readonly limit: number;
}

/** What is kept about one writing thread. */
interface Writer {
  /** Shared by all of the thread's records, so that a later name reaches the earlier ones. */
  readonly thread: { readonly id: number; name: string };
  text: string;
  /** The correlation id of the record that `text` belongs to. */
  textOwner: number;
  /** The correlation id of the last record that lost a row to the limit. Its other rows may come after a take. */
  refused: number;
}

/*
 * Fresh memory is most of what storing a row costs, so it takes little: a header, and then the fields from `FIRST` up to
 * the last that has a value. The header is two 32-bit words: the row's flags with its length above them, and its kind.
 * A header of length 0 names the thread of the rows that follow in place of a kind.
 */
const FIRST = AT.correlationId;
const LENGTH_SHIFT = 24;
const CHUNK_LENGTH = 8192;

interface Chunk {
  readonly numbers: Float64Array;
  /** The same memory. */
  readonly words: Int32Array;
  filled: number;
}

function newChunk(length: number): Chunk {
  const numbers = new Float64Array(length);
  return { numbers, words: new Int32Array(numbers.buffer), filled: 0 };
}

const NO_ATTRIBUTES = Object.freeze({});

/**
 * The records that a recording has collected and not yet handed over. They wait as numbers, outside the heap: as
 * objects, each would be copied twice by the garbage collector of the program that is being measured.
 */
export class Backlog implements Sink {
  readonly #selection: Selection;
  readonly #writers = new Map<number, Writer>();
  /** Null for an op that is not selected. */
  readonly #descriptions = new Map<number, OpDescription | null>();
  /** The last op that was found to be selected. */
  #selectedKind = TEXT;
  readonly #own = this.#writer(threadId);
  #chunks: Chunk[] = [];
  /** The last of `#chunks`, and the writer of its last row. */
  #chunk = newChunk(0);
  #lastWriter: Writer | undefined;
  #records = 0;
  #dropped = 0;

  constructor(selection: Selection) {
    this.#selection = selection;
  }

  /** Takes the listener's rows, and keeps those that are selected and that ended by `until`. */
  collect(listener: EventListener<Field>, until: number): void {
    const dropped = listener.drainEach((row, at, { id, name }) => {
      const writer = this.#writer(id);
      writer.thread.name = name;
      this.#add(row, at, writer, until);
    });
    this.#dropped += dropped;
  }

  /** Takes a row of this thread's, which then need not pass through the log. */
  writeFrom(row: Float64Array): boolean {
    this.#add(row, 0, this.#own, Infinity);
    return true;
  }

  take(): { records: Activity[]; dropped: number } {
    const batch = { records: [] as Activity[], dropped: this.#dropped };
    this.#own.thread.name = currentThread().name;
    const row = new Float64Array(FIELDS.length);
    let writer = this.#own;
    for (const { numbers, words, filled } of this.#chunks) {
      for (let at = 0; at < filled;) {
        const [head, kind] = [words[2 * at], words[2 * at++ + 1]];
        const length = head >> LENGTH_SHIFT;
        if (length === 0) {
          writer = this.#writer(kind);
          continue;
        }
        row[AT.flags] = head - (length << LENGTH_SHIFT);
        for (let field = FIRST; field < row.length; field++) row[field] = field < length ? numbers[at++] : NaN;
        if (writer.textOwner !== row[AT.correlationId]) writer.text = '';
        if (kind === TEXT) addText(row, writer);
        else batch.records.push(decode(row, this.#describe(kind)!, writer));
      }
    }
    this.#chunks = [];
    this.#chunk = newChunk(0);
    this.#lastWriter = undefined;
    this.#records = this.#dropped = 0;
    return batch;
  }

  #add(row: Float64Array, at: number, writer: Writer, until: number): void {
    const { bit, since, limit } = this.#selection;
    if ((row[at + AT.flags] & bit) === 0) return;
    const kind = row[at + AT.kind];
    const isRecord = kind !== TEXT;
    // The bit alone does not settle it: a call may have it from the recording that had the seat before.
    if (isRecord && (row[at + AT.begin] < since || row[at + AT.end] > until)) return;
    if (isRecord && kind !== this.#selectedKind) {
      if (!this.#describe(kind | 0)) return;
      this.#selectedKind = kind | 0;
    }
    if (this.#records >= limit || row[at + AT.correlationId] === writer.refused) {
      writer.refused = row[at + AT.correlationId];
      if (isRecord) this.#dropped++;
      return;
    }
    this.#store(row, at, writer);
    if (isRecord) this.#records++;
  }

  #store(row: Float64Array, at: number, writer: Writer): void {
    let length: number = FIELDS.length;
    while (Number.isNaN(row[at + length - 1])) length--;
    if (this.#chunk.filled + length > this.#chunk.numbers.length)
      this.#chunks.push((this.#chunk = newChunk(CHUNK_LENGTH)));
    const { numbers, words } = this.#chunk;
    let to = this.#chunk.filled;
    if (writer !== this.#lastWriter) {
      this.#lastWriter = writer;
      words[2 * to++ + 1] = writer.thread.id;
    }
    words[2 * to] = row[at + AT.flags] | (length << LENGTH_SHIFT);
    words[2 * to++ + 1] = row[at + AT.kind];
    for (let field = FIRST; field < length; field++) numbers[to++] = row[at + field];
    this.#chunk.filled = to;
  }

  #writer(id: number): Writer {
    let writer = this.#writers.get(id);
    if (!writer) this.#writers.set(id, (writer = { thread: { id, name: '' }, text: '', textOwner: 0, refused: 0 }));
    return writer;
  }

  #describe(kind: number): OpDescription | null {
    let known = this.#descriptions.get(kind);
    if (known === undefined) {
      const description = JSON.parse(internedString(kind)) as OpDescription;
      const { domain = description.domain, ops = [description.op] } = this.#selection;
      known = domain === description.domain && ops.includes(description.op) ? description : null;
      this.#descriptions.set(kind, known);
    }
    return known;
  }
}

function addText(row: Float64Array, writer: Writer): void {
  writer.textOwner = row[AT.correlationId];
  writer.text += PAYLOAD.map((field) => unpack(row[AT[field]])).join('');
}

function takeText(code: number, writer: Writer): string | undefined {
  if (Number.isNaN(code)) return undefined;
  if (code >= 0) return internedString(code);
  const text = writer.text.slice(0, -code);
  writer.text = writer.text.slice(-code);
  return text;
}

function nameValues(names: readonly string[], row: Float64Array): Record<string, number> {
  const named: Record<string, number> = {};
  for (let i = 0; i < names.length; i++) {
    const value = row[AT[ATTRIBUTES[i]]];
    if (!Number.isNaN(value)) named[names[i]] = value;
  }
  return named;
}

function decode(row: Float64Array, description: OpDescription, writer: Writer): Activity {
  const { domain, domainId, op, opId, attributes } = description;
  const flags = row[AT.flags];
  const externalId = row[AT.externalId];
  const label = takeText(row[AT.label], writer);
  const detail = takeText(row[AT.detail], writer);
  // What is left of the text is the JSON of an object, and then padding.
  const metadata = flags & HAS_METADATA ? writer.text.slice(0, writer.text.lastIndexOf('}') + 1) : undefined;
  return {
    domain,
    domainId,
    op,
    opId,
    correlationId: row[AT.correlationId],
    parentId: row[AT.parentId] || 0,
    causeId: row[AT.causeId] || 0,
    externalId: Number.isNaN(externalId) ? undefined : externalId,
    begin: row[AT.begin],
    end: row[AT.end],
    thread: writer.thread,
    label,
    detail,
    attributes: attributes.length === 0 ? NO_ATTRIBUTES : nameValues(attributes, row),
    metadata: metadata === undefined ? undefined : JSON.parse(metadata),
    async: (flags & ASYNC) !== 0,
    failed: (flags & FAILED) !== 0,
  };
}
