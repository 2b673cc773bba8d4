import { HeddleError } from '@heddle/types';

/** How much the registry can hold. The thread that makes it fixes these, from the environment. */
export interface Limits {
  /** Threads that use the registry at the same time (`HEDDLE_MAX_THREADS`). Slots run from 0 to one less. */
  readonly threads: number;
  /** Named things: structs, counters, histograms, logs and blocks (`HEDDLE_MAX_REGISTRIES`). */
  readonly registries: number;
  /** Interned strings (`HEDDLE_MAX_STRINGS`). */
  readonly strings: number;
  /** Address space for all of it (`HEDDLE_REGISTRY_BYTES`). Only the pages that are written take memory. */
  readonly bytes: number;
}

const MiB = 2 ** 20;

const settings = {
  threads: { variable: 'HEDDLE_MAX_THREADS', defaultValue: 256, min: 1, max: 4096 },
  registries: { variable: 'HEDDLE_MAX_REGISTRIES', defaultValue: 16_384, min: 1, max: 2 ** 20 },
  strings: { variable: 'HEDDLE_MAX_STRINGS', defaultValue: 65_536, min: 1, max: 2 ** 22 },
  // Addresses are signed 32-bit words.
  bytes: { variable: 'HEDDLE_REGISTRY_BYTES', defaultValue: 512 * MiB, min: MiB, max: 2047 * MiB },
} satisfies Record<keyof Limits, unknown>;

function read(limit: keyof Limits): number {
  const { variable, defaultValue, min, max } = settings[limit];
  const text = process.env[variable];
  if (!text) return defaultValue;
  const value = Number(text);
  if (Number.isInteger(value) && value >= min && value <= max) return value;
  throw new HeddleError('INVALID_ARGUMENT', `${variable} is "${text}". Set it to a whole number, ${min} to ${max}.`);
}

export function limitsFromEnvironment(): Limits {
  return { threads: read('threads'), registries: read('registries'), strings: read('strings'), bytes: read('bytes') };
}

/** The error for a request that would pass a limit. */
export function exhausted(what: string, limits: Limits, limit: keyof Limits, detail = ''): HeddleError {
  const brief = what.length > 200 ? `${what.slice(0, 200)}...` : what;
  return new HeddleError(
    'RESOURCE_EXHAUSTED',
    `There is no room for ${brief}: the limit is ${limits[limit]} ${limit}${detail}. ` +
      `Raise ${settings[limit].variable} before the process starts.`,
  );
}

export function isExhausted(error: unknown): boolean {
  return error instanceof HeddleError && error.code === 'RESOURCE_EXHAUSTED';
}
