import { types } from 'node:util';
import { context } from '../context.js';
import { invalid } from '../errors.js';
import type { TransferListItem } from '../shared/transfer.js';

/**
 * Has memory or ports moved along with the running task's result, instead of copied. It returns `value`, so the task
 * keeps its type. Outside a worker's task it does nothing.
 *
 * @param transfer What to move. By default `value` itself, or the buffer of a view. A view of shared memory or of a
 *   part of its buffer, such as a small `Buffer`, moves nothing by default.
 * @example
 * export const render = (size: number) => move(new Uint8Array(size));
 */
export function move<Value>(value: Value, transfer?: readonly TransferListItem[]): Value {
  if (transfer !== undefined && !Array.isArray(transfer)) throw invalid('transfer', 'an array', transfer);
  const items = transfer ?? movable(value);
  if (items.length > 0) context.tasks.getStore()?.move?.(items);
  return value;
}

function movable(value: unknown): TransferListItem[] {
  if (ArrayBuffer.isView(value)) return value.byteLength === value.buffer.byteLength ? movable(value.buffer) : [];
  if (types.isSharedArrayBuffer(value)) return [];
  const isPlain = (object: object) => Array.isArray(object) || Object.getPrototypeOf(object) === Object.prototype;
  if (typeof value === 'object' && value !== null && !isPlain(value)) return [value as TransferListItem];
  throw invalid('What move() gets without a transfer list', 'a buffer, a view or a port', value);
}
