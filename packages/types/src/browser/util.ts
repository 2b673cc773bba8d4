// Stands in for `node:util` and `node:util/types` in the browser builds.

/** Unlike `instanceof`, this also knows the objects of another frame. */
const classOf = (value: unknown): string => Object.prototype.toString.call(value).slice('[object '.length, -1);

/** Shows a value in an error's message. */
export function inspect(value: unknown): string {
  if (typeof value === 'string') return `'${value}'`;
  return Object(value) === value ? `[${classOf(value)}]` : String(value);
}

export const isUint8Array = (value: unknown): boolean => classOf(value) === 'Uint8Array';

export const isAnyArrayBuffer = (value: unknown): boolean => /^(Shared)?ArrayBuffer$/.test(classOf(value));
