import { inspect, types } from 'node:util';
import { HeddleError } from '@heddle/types';

/** A thrown value in a form that always clones. Cloning an error itself would drop its name, code and other fields. */
export type Thrown =
  | { value: unknown }
  | { list: Thrown[] }
  | { name: string; message: string; stack?: string; heddle: boolean; fields: [string, Thrown, boolean][] };

const MAX_DEPTH = 8;
const builtIn = [EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError];
const isError = (value: unknown): value is Error => value instanceof Error || types.isNativeError(value);

/** Never throws. What cannot be cloned is replaced by its description. */
export function packThrown(thrown: unknown, ancestors: unknown[] = []): Thrown {
  try {
    if (ancestors.length >= MAX_DEPTH || ancestors.includes(thrown)) return { value: String(thrown) };
    const inner = (value: unknown) => packThrown(value, [...ancestors, thrown]);
    if (Array.isArray(thrown) && thrown.some(isError)) return { list: thrown.map(inner) };
    if (!isError(thrown)) return { value: structuredClone(thrown) };
    const enumerable = Object.keys(thrown);
    const keys = new Set([...enumerable, ...['code', 'cause', 'errors'].filter((key) => key in thrown)]);
    return {
      name: String(thrown.name),
      message: String(thrown.message),
      stack: typeof thrown.stack === 'string' ? thrown.stack : undefined,
      heddle: thrown instanceof HeddleError,
      fields: [...keys].map((key) => [key, inner(Reflect.get(thrown, key)), enumerable.includes(key)]),
    };
  } catch {
    return { value: describe(thrown) };
  }
}

function describe(value: unknown): string {
  try {
    return inspect(value, { customInspect: false });
  } catch {
    return 'A value that cannot be read was thrown.';
  }
}

/** The inverse of {@link packThrown}. */
export function unpackThrown(packed: Thrown): unknown {
  if ('value' in packed) return packed.value;
  if ('list' in packed) return packed.list.map(unpackThrown);
  const error = packed.heddle
    ? new HeddleError('INTERNAL', packed.message)
    : new (builtIn.find((type) => type.name === packed.name) ?? Error)(packed.message);
  const define = (key: string, value: unknown, enumerable: boolean) =>
    Object.defineProperty(error, key, { value, enumerable, writable: true, configurable: true });
  if (error.name !== packed.name) define('name', packed.name, false);
  define('stack', packed.stack, false);
  for (const [key, value, enumerable] of packed.fields) define(key, unpackThrown(value), enumerable);
  return error;
}
