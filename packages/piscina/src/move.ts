import type { TransferListItem } from '@heddle/tasking';

/** The key under which an object gives what `move` is to transfer: one item, or an array of them. */
export const transferableSymbol: unique symbol = Symbol.for('Piscina.transferable');

/** The key under which an object gives the value that the other thread gets in its place. */
export const valueSymbol: unique symbol = Symbol.for('Piscina.valueOf');

const MOVED = Symbol.for('heddle.piscina.moved');

/** An object that says how it is sent to another thread. */
export interface Transferable {
  readonly [transferableSymbol]: object;
  readonly [valueSymbol]: object;
}

/** Marks a task's argument or result, so that its memory is transferred to the other thread and not copied. */
export function move(value: Transferable | TransferListItem | ArrayBufferView): Transferable {
  if (typeof value !== 'object' || value === null) return value;
  const transferable =
    transferableSymbol in value && valueSymbol in value
      ? value
      : { [transferableSymbol]: ArrayBuffer.isView(value) ? value.buffer : value, [valueSymbol]: value };
  return Object.defineProperty(transferable, MOVED, { value: true, configurable: true });
}

/** Whether `value` came from `move`. */
export function isMoved(value: unknown): value is Transferable {
  return typeof value === 'object' && value !== null && MOVED in value;
}

/** What is to be transferred with a moved value. */
export function transferListOf(moved: Transferable): TransferListItem[] {
  return [moved[transferableSymbol]].flat() as TransferListItem[];
}
