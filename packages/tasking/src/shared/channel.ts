/*
 * Channel: an ordered stream of records from one thread to one other. Neither end ever blocks or needs an event loop.
 *
 * Header   TAIL, SPILLED     records put in the ring, and past it; the writer's cache line
 *          HEAD, UNSPILLED   records taken from each; the reader's cache line
 * Slot     CLAIM             the record's id while it is on offer, 0 once either end has claimed it
 *          KIND, ID, DETAIL  three integers whose meaning is the user's
 *          BY_PORT           1 if the value is the port's next message, 0 if it is encoded from VALUE on
 *
 * The writer fills a slot and posts its message, if any, before it raises TAIL. So the reader finds both whole, and a
 * writer that is killed at any instant has written a record entirely or not at all. When the ring is full, whole
 * records spill to the port, and keep doing so until the reader has caught up, which preserves the order.
 *
 * A writer can take a record back. Both ends compare-and-swap CLAIM from the id to 0, and exactly one wins. A channel
 * wakes nobody: the writer rings the reader's doorbell afterwards.
 */
import { type MessagePort, receiveMessageOnPort } from 'node:worker_threads';
import { decode, encode, encodeList } from './codec.js';
import type { TransferListItem } from './transfer.js';

const TAIL = 0;
const SPILLED = 1;
const HEAD = 32;
const UNSPILLED = 33;
const HEADER_WORDS = 64;

const CLAIM = 0;
const KIND = 1;
const ID = 2;
const DETAIL = 3;
const BY_PORT = 4;
const VALUE = 5;
const SLOT_WORDS = 64;

/** What one thread needs in order to read or write a channel. */
export interface ChannelEnd {
  readonly memory: SharedArrayBuffer;
  readonly port: MessagePort;
}

/** Memory for a ring of `slots` records, a power of two. */
export function channelMemory(slots: number): SharedArrayBuffer {
  return new SharedArrayBuffer((HEADER_WORDS + slots * SLOT_WORDS) * 4);
}

class Ring {
  protected readonly words: Int32Array;
  protected readonly port: MessagePort;
  readonly slots: number;

  constructor({ memory, port }: ChannelEnd) {
    this.words = new Int32Array(memory);
    this.port = port;
    this.slots = (this.words.length - HEADER_WORDS) / SLOT_WORDS;
  }

  protected slotAt(position: number): number {
    return HEADER_WORDS + (position & (this.slots - 1)) * SLOT_WORDS;
  }
}

/** The writing end. */
export class ChannelWriter extends Ring {
  /** The position of the next record. Positions wrap at 32 bits. */
  tail = 0;
  #head = 0;
  #spilled = 0;
  #spilling = false;

  /** How many records in the ring the reader has yet to pass. */
  get unread(): number {
    this.#head = Atomics.load(this.words, HEAD);
    return (this.tail - this.#head) | 0;
  }

  /** Whether the next record goes in the ring, from where it can be taken back. */
  get hasCapacity(): boolean {
    if (this.#spilling && Atomics.load(this.words, UNSPILLED) !== this.#spilled) return false;
    this.#spilling = false;
    return ((this.tail - this.#head) | 0) < this.slots || this.unread < this.slots;
  }

  /** Writes a record. If `value` cannot be cloned, it throws and has written nothing. */
  write(kind: number, id: number, detail = 0, value?: unknown, transfer?: readonly TransferListItem[]): void {
    const at = this.slotAt(this.tail);
    if (!this.hasCapacity) return this.#spill([kind, id, detail, value], transfer);
    const inline = !transfer && encode(this.words, at + VALUE, at + SLOT_WORDS, value);
    if (!inline) this.port.postMessage(value, transfer);
    this.#publish(at, kind, id, detail, inline);
  }

  /** Like `write`, for an array that this package made. */
  writeList(kind: number, id: number, detail: number, list: unknown[], transfer?: readonly TransferListItem[]): void {
    const at = this.slotAt(this.tail);
    if (!this.hasCapacity) return this.#spill([kind, id, detail, list], transfer);
    const inline = !transfer && encodeList(this.words, at + VALUE, at + SLOT_WORDS, list);
    if (!inline) this.port.postMessage(list, transfer);
    this.#publish(at, kind, id, detail, inline);
  }

  /** Takes back the record `id` at `position`, unless the reader has claimed it. */
  revoke(position: number, id: number): boolean {
    return Atomics.compareExchange(this.words, this.slotAt(position) + CLAIM, id, 0) === id;
  }

  /** Whether neither end has claimed the record `id` at `position`. */
  isOnOffer(position: number, id: number): boolean {
    return Atomics.load(this.words, this.slotAt(position) + CLAIM) === id;
  }

  #publish(at: number, kind: number, id: number, detail: number, inline: boolean): void {
    const { words } = this;
    words[at + CLAIM] = id;
    words[at + KIND] = kind;
    words[at + ID] = id;
    words[at + DETAIL] = detail;
    words[at + BY_PORT] = inline ? 0 : 1;
    Atomics.store(words, TAIL, (this.tail = (this.tail + 1) | 0));
  }

  #spill(record: SpilledRecord, transfer?: readonly TransferListItem[]): void {
    this.port.postMessage(record, transfer);
    this.#spilling = true;
    Atomics.store(this.words, SPILLED, (this.#spilled = (this.#spilled + 1) | 0));
  }
}

type SpilledRecord = [kind: number, id: number, detail: number, value: unknown];

/** Stands for a value that was sent but could not be rebuilt on this thread. */
export class Unreadable {
  readonly cause: unknown;

  constructor(cause: unknown) {
    this.cause = cause;
  }
}

/** The reading end. `next()` puts a record in its fields, so that reading allocates nothing. */
export class ChannelReader extends Ring {
  kind = 0;
  id = 0;
  detail = 0;
  /** False if the writer took the record back. */
  claimed = false;
  #value: unknown;
  #head = 0;
  #unspilled = 0;

  /** Moves to the next record, if there is one. */
  next(): boolean {
    const { words } = this;
    // SPILLED is read first: every record in the ring is older than the spilled ones that it counts.
    const spilled = Atomics.load(words, SPILLED);
    if (Atomics.load(words, TAIL) !== this.#head) {
      const at = this.slotAt(this.#head);
      this.kind = words[at + KIND];
      this.id = words[at + ID];
      this.detail = words[at + DETAIL];
      this.claimed = Atomics.compareExchange(words, at + CLAIM, this.id, 0) === this.id;
      this.#value = words[at + BY_PORT] === 1 ? this.#receive() : decode(words, at + VALUE);
      Atomics.store(words, HEAD, (this.#head = (this.#head + 1) | 0));
      return true;
    }
    if (spilled === this.#unspilled) return false;
    const record = this.#receive();
    Atomics.store(words, UNSPILLED, (this.#unspilled = (this.#unspilled + 1) | 0));
    if (record instanceof Unreadable) throw record.cause;
    [this.kind, this.id, this.detail, this.#value] = record as SpilledRecord;
    this.claimed = true;
    return true;
  }

  /** Hands over the record's value, which may be {@link Unreadable}, and keeps no reference to it. */
  take(): unknown {
    const value = this.#value;
    this.#value = undefined;
    return value;
  }

  #receive(): unknown {
    try {
      return receiveMessageOnPort(this.port)?.message;
    } catch (cause) {
      return new Unreadable(cause);
    }
  }
}
