import { type EventBatch, internedString } from '@heddle/per-thread';
import type { OpDescription } from './op.js';
import {
  type Activity,
  ASYNC,
  ATTRIBUTES,
  FAILED,
  type Field,
  FIELDS,
  HAS_METADATA,
  PAYLOAD,
  type Row,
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

/** A stored row is its fields, and then its thread's id. */
const AT = Object.fromEntries(FIELDS.map((field, i) => [field, i])) as Record<Field, number>;
const THREAD = FIELDS.length;
const STRIDE = THREAD + 1;
const CHUNK_LENGTH = 1024 * STRIDE;

const NO_ATTRIBUTES = Object.freeze({});

/**
 * The records that a recording has collected and not yet handed over. They wait as numbers, outside the heap: as
 * objects, each would be copied twice by the garbage collector of the program that is being measured.
 */
export class Backlog {
  readonly #selection: Selection;
  readonly #writers = new Map<number, Writer>();
  /** Null for an op that is not selected. */
  readonly #descriptions = new Map<number, OpDescription | null>();
  #chunks: Float64Array[] = [];
  /** How much of the last chunk is in use. */
  #filled = CHUNK_LENGTH;
  #records = 0;
  #dropped = 0;

  constructor(selection: Selection) {
    this.#selection = selection;
  }

  /** Keeps the rows that are selected, and that ended by `until`. */
  add({ events, dropped }: EventBatch<Field>, until: number): void {
    const { bit, since, limit } = this.#selection;
    this.#dropped += dropped;
    for (const { thread, value: row } of events) {
      if ((row.flags & bit) === 0) continue;
      const isRecord = row.kind !== TEXT;
      // The bit alone does not settle it: a call may have it from the recording that had the seat before.
      if (isRecord && (row.begin < since || row.end > until || !this.#describe(row.kind))) continue;
      const writer = this.#writer(thread.id);
      writer.thread.name = thread.name;
      if (this.#records >= limit || row.correlationId === writer.refused) {
        writer.refused = row.correlationId;
        if (isRecord) this.#dropped++;
        continue;
      }
      this.#store(row, thread.id);
      if (isRecord) this.#records++;
    }
  }

  take(): { records: Activity[]; dropped: number } {
    const batch = { records: [] as Activity[], dropped: this.#dropped };
    const last = this.#chunks.at(-1);
    for (const chunk of this.#chunks) {
      const filled = chunk === last ? this.#filled : CHUNK_LENGTH;
      for (let at = 0; at < filled; at += STRIDE) {
        const writer = this.#writer(chunk[at + THREAD]);
        if (writer.textOwner !== chunk[at + AT.correlationId]) writer.text = '';
        if (chunk[at + AT.kind] === TEXT) addText(chunk, at, writer);
        else batch.records.push(decode(chunk, at, this.#describe(chunk[at + AT.kind])!, writer));
      }
    }
    this.#chunks = [];
    this.#filled = CHUNK_LENGTH;
    this.#records = this.#dropped = 0;
    return batch;
  }

  #store(row: Row, threadId: number): void {
    if (this.#filled === CHUNK_LENGTH) {
      this.#chunks.push(new Float64Array(CHUNK_LENGTH));
      this.#filled = 0;
    }
    const chunk = this.#chunks[this.#chunks.length - 1];
    const at = this.#filled;
    // Written out, because a loop over the names would look each one up.
    chunk[at + AT.kind] = row.kind;
    chunk[at + AT.correlationId] = row.correlationId;
    chunk[at + AT.flags] = row.flags;
    chunk[at + AT.parentId] = row.parentId;
    chunk[at + AT.causeId] = row.causeId;
    chunk[at + AT.externalId] = row.externalId;
    chunk[at + AT.begin] = row.begin;
    chunk[at + AT.end] = row.end;
    chunk[at + AT.label] = row.label;
    chunk[at + AT.detail] = row.detail;
    chunk[at + AT.a0] = row.a0;
    chunk[at + AT.a1] = row.a1;
    chunk[at + AT.a2] = row.a2;
    chunk[at + AT.a3] = row.a3;
    chunk[at + THREAD] = threadId;
    this.#filled += STRIDE;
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

function addText(chunk: Float64Array, at: number, writer: Writer): void {
  writer.textOwner = chunk[at + AT.correlationId];
  writer.text += PAYLOAD.map((field) => unpack(chunk[at + AT[field]])).join('');
}

function takeText(code: number, writer: Writer): string | undefined {
  if (Number.isNaN(code)) return undefined;
  if (code >= 0) return internedString(code);
  const text = writer.text.slice(0, -code);
  writer.text = writer.text.slice(-code);
  return text;
}

function nameValues(names: readonly string[], chunk: Float64Array, at: number): Record<string, number> {
  const named: Record<string, number> = {};
  for (let i = 0; i < names.length; i++) {
    const value = chunk[at + AT[ATTRIBUTES[i]]];
    if (!Number.isNaN(value)) named[names[i]] = value;
  }
  return named;
}

function decode(chunk: Float64Array, at: number, description: OpDescription, writer: Writer): Activity {
  const { domain, domainId, op, opId, attributes } = description;
  const flags = chunk[at + AT.flags];
  const externalId = chunk[at + AT.externalId];
  const label = takeText(chunk[at + AT.label], writer);
  const detail = takeText(chunk[at + AT.detail], writer);
  // What is left of the text is the JSON of an object, and then padding.
  const metadata = flags & HAS_METADATA ? writer.text.slice(0, writer.text.lastIndexOf('}') + 1) : undefined;
  return {
    domain,
    domainId,
    op,
    opId,
    correlationId: chunk[at + AT.correlationId],
    parentId: chunk[at + AT.parentId],
    causeId: chunk[at + AT.causeId],
    externalId: Number.isNaN(externalId) ? undefined : externalId,
    begin: chunk[at + AT.begin],
    end: chunk[at + AT.end],
    thread: writer.thread,
    label,
    detail,
    attributes: attributes.length === 0 ? NO_ATTRIBUTES : nameValues(attributes, chunk, at),
    metadata: metadata === undefined ? undefined : JSON.parse(metadata),
    async: (flags & ASYNC) !== 0,
    failed: (flags & FAILED) !== 0,
  };
}
