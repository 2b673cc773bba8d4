/*
 * Activity records as rows of the event log. A row whose `kind` is TEXT carries a piece of spelled-out text for the
 * record that follows it on the same thread. The record comes last, and its writer gives up at the first row that finds
 * no room, so a record is either whole or counted as one drop.
 */
import { eventLog } from '@heddle/per-thread';
import type { Metadata, TimedCall } from '../call.js';
import { NAMESPACE } from '../namespace.js';
import { pack, textCode, UNITS_PER_NUMBER } from './texts.js';

/** A finished call, from any thread. */
export interface Activity {
  /** The domain's name. */
  readonly domain: string;
  /** The domain's number. */
  readonly domainId: number;
  /** The op's name. */
  readonly op: string;
  /** The op's number within its domain. */
  readonly opId: number;
  /** Unique in the process. */
  readonly correlationId: number;
  /** The correlation id of the call that it was inside, or 0. With async context, that call may have ended earlier. */
  readonly parentId: number;
  /** The correlation id of the call that asked for it, on any thread, or 0. */
  readonly causeId: number;
  /** The external id that was on top when the call began. */
  readonly externalId: number | undefined;
  /** In nanoseconds on the clock of `nowNs()`, like `end`. */
  readonly begin: number;
  /** When the call returned or threw, or its promise settled. */
  readonly end: number;
  /** Its `threadId` from `node:worker_threads`, and its name in `@heddle/per-thread` when this was collected. */
  readonly thread: { readonly id: number; readonly name: string };
  /** What the call works on, such as a kernel's or a task's name. */
  readonly label: string | undefined;
  /** A second text, such as where the work came from. */
  readonly detail: string | undefined;
  /** The values that were given, under the names that the domain declared. */
  readonly attributes: Readonly<Record<string, number>>;
  /** The call's metadata, after a trip through JSON. */
  readonly metadata: Metadata | undefined;
  /** Whether the thread was free to do other work between `begin` and `end`. */
  readonly async: boolean;
  /** Whether it threw or rejected. */
  readonly failed: boolean;
}

export const ATTRIBUTES = ['a0', 'a1', 'a2', 'a3'] as const;
export const MAX_ATTRIBUTES = ATTRIBUTES.length;

/** The fields that a TEXT row fills with text. One without a value is NaN, and those that often have none come last. */
export const PAYLOAD = ['begin', 'end', 'label', 'parentId', 'causeId', 'externalId', 'detail', ...ATTRIBUTES] as const;
export const FIELDS = ['kind', 'flags', 'correlationId', ...PAYLOAD] as const;
const UNITS_PER_ROW = PAYLOAD.length * UNITS_PER_NUMBER;

export type Field = (typeof FIELDS)[number];
/** Where each field lies in a row. The copy is quick to read, where `fromEntries` makes a hash table. */
export const AT = { ...Object.fromEntries(FIELDS.map((field, i) => [field, i])) } as Readonly<Record<Field, number>>;

/** No op's description is the empty string, whose id this is. */
export const TEXT = 0;

// The low bits of `flags` name the recordings that wanted the call.
export const ASYNC = 1 << 16;
export const FAILED = 1 << 17;
export const HAS_METADATA = 1 << 18;

export const log = eventLog(`${NAMESPACE} activity`, FIELDS, { listenersOnly: true });

const NO_VALUES: readonly number[] = [];
const row = new Float64Array(FIELDS.length);

/** Where rows go. It returns false if it has no room. */
export interface Sink {
  writeFrom(row: Float64Array): boolean;
}

export function writeRecord(
  sink: Sink,
  kind: number,
  call: TimedCall,
  recordings: number,
  async: boolean,
  metadata: string | undefined,
): void {
  const label = textCode(call.label);
  const detail = textCode(call.detail);
  if (label < 0 || detail < 0 || metadata !== undefined) {
    const text = `${label < 0 ? call.label : ''}${detail < 0 ? call.detail : ''}${metadata ?? ''}`;
    if (!spellOut(sink, call.correlationId, recordings, text)) return;
  }
  const values = call.attributes ?? NO_VALUES;
  row[AT.kind] = kind;
  row[AT.correlationId] = call.correlationId;
  row[AT.flags] =
    recordings | (async ? ASYNC : 0) | (call.failed ? FAILED : 0) | (metadata === undefined ? 0 : HAS_METADATA);
  row[AT.begin] = call.begin;
  row[AT.end] = call.end;
  row[AT.label] = label;
  row[AT.parentId] = call.parentId || NaN;
  row[AT.causeId] = call.causeId || NaN;
  row[AT.externalId] = call.externalId ?? NaN;
  row[AT.detail] = detail;
  for (let i = 0; i < MAX_ATTRIBUTES; i++) row[AT.a0 + i] = i < values.length ? values[i] : NaN;
  sink.writeFrom(row);
}

function spellOut(sink: Sink, correlationId: number, recordings: number, text: string): boolean {
  row.set([TEXT, recordings, correlationId]);
  for (let at = 0; at < text.length; at += UNITS_PER_ROW) {
    PAYLOAD.forEach((field, i) => (row[AT[field]] = pack(text, at + i * UNITS_PER_NUMBER)));
    if (!sink.writeFrom(row)) return false;
  }
  return true;
}
