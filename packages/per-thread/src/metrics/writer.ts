/*
 * Where this thread's updates to a series go. Naming a series never fails for lack of room, since it happens in the
 * request path. Instead the updates go to the first of these that fits in the registry:
 *
 *   1. the series itself;
 *   2. the one overflow series of its name, `name{heddle_overflow="true"}`, which keeps the sum over all labels right;
 *   3. nowhere, once so many names have overflowed that their headroom is used up too.
 *
 * In the last two cases, each update also adds 1 to the counter `heddle_overflow_updates_total`.
 */
import {
  checkLayout,
  type Declaration,
  describe,
  HEADROOM,
  isOwnName,
  isShortOfBytes,
  tryLocate,
} from '../registry/directory.js';
import { arena, onMove, perArena } from '../registry/registry.js';
import { Shards, takeOwnShare } from '../storage/shards.js';
import type { ThreadValue } from '../threads/threads.js';
import { parseSeriesName, seriesName } from './labels.js';

const OVERFLOW_LABELS = { heddle_overflow: 'true' };
export const OVERFLOW_COUNTER = 'heddle_overflow_updates_total';

function openShards(declaration: Declaration, width: number, headroom: number): Shards | undefined {
  const allocation = tryLocate(declaration, arena.limits.threads, headroom);
  return allocation && new Shards(declaration, allocation, width);
}

function openSeries(declaration: Declaration, width: number): Shards | undefined {
  return openShards(declaration, width, isOwnName(declaration.name) ? HEADROOM.ownSeries : HEADROOM.user);
}

/**
 * Opens the overflow series of a declaration's name. The series of a histogram may differ in their bounds, and those
 * that do not match the first overflow series get another, which has their bounds as its label's value.
 */
function openOverflow(declaration: Declaration, width: number): Shards | undefined {
  const { name } = parseSeriesName(declaration.name);
  const headroom = isOwnName(declaration.name) ? HEADROOM.essential : HEADROOM.overflow;
  const open = (labels: Record<string, string>): Shards | undefined =>
    openShards({ ...declaration, name: seriesName(name, labels) }, width, headroom);
  try {
    return open(OVERFLOW_LABELS);
  } catch (error) {
    if ((error as { code?: unknown }).code !== 'INVALID_ARGUMENT') throw error;
    return open({ heddle_overflow: declaration.layout });
  }
}

const overflowCount = perArena(() => {
  const declaration: Declaration = { kind: 'counter', name: seriesName(OVERFLOW_COUNTER, {}), layout: 'f64' };
  return openShards(declaration, 1, HEADROOM.essential)?.claim() ?? new Float64Array(1);
});

let hasWarned = false;

function warnOfOverflow(declaration: Declaration): void {
  if (hasWarned) return;
  hasWarned = true;
  const variable = isShortOfBytes(HEADROOM.user) ? 'HEDDLE_REGISTRY_BYTES' : 'HEDDLE_MAX_REGISTRIES';
  process.emitWarning(
    `There is no room for the ${describe(declaration).slice(0, 200)}. Updates to new series now go to an overflow ` +
      `series, and ${OVERFLOW_COUNTER} counts them. Use fewer label values, or raise ${variable}.`,
    { code: 'HEDDLE_SERIES_OVERFLOW' },
  );
}

export class SeriesWriter {
  /** This thread's values, once `claim()` has run. It stays unset for an overflow, so that each update is counted. */
  own: Float64Array | undefined;
  readonly declaration: Declaration;
  readonly #width: number;
  #shards: Shards | undefined;
  #claimed: Float64Array | undefined;
  #overflows: boolean;

  /** `shards` is the series' own memory, or undefined if there is no room for it. */
  constructor(declaration: Declaration, width: number, shards: Shards | undefined) {
    this.declaration = declaration;
    this.#width = width;
    this.#overflows = !shards;
    this.#shards = shards ?? this.#overflow();
  }

  /** Whether its updates go to an overflow series, or nowhere. */
  get overflows(): boolean {
    return this.#overflows;
  }

  /** Whether its updates go nowhere. */
  get discards(): boolean {
    return !this.#shards;
  }

  /** The values to update, for a caller that found `own` unset. */
  claim(): Float64Array {
    const values = this.#values();
    if (this.#overflows) overflowCount()[0] += 1;
    else this.own = values;
    return values;
  }

  total(): number[] {
    return this.#shards?.total() ?? new Array<number>(this.#width).fill(0);
  }

  byThread<T>(convert: (values: number[]) => T): ThreadValue<T>[] {
    return this.#shards?.byThread().map(({ thread, value }) => ({ thread, value: convert(value) })) ?? [];
  }

  /** Opens the series in the arena that this thread has attached to, and carries the thread's share over. */
  move(): void {
    const share = this.#shards && this.#claimed && takeOwnShare(this.#claimed);
    // A writer that overflowed stands for many sets of labels, so it cannot become the series of any one of them.
    const shards = this.#overflows ? undefined : openSeries(this.declaration, this.#width);
    this.#shards = shards ?? this.#overflow();
    this.#overflows = !shards;
    this.own = this.#claimed = undefined;
    share?.forEach((amount, i) => (this.#values()[i] += amount));
  }

  #values(): Float64Array {
    return (this.#claimed ??= this.#shards?.claim() ?? new Float64Array(this.#width));
  }

  #overflow(): Shards | undefined {
    warnOfOverflow(this.declaration);
    return openOverflow(this.declaration, this.#width);
  }
}

/** One writer for each series, and one for each name that has overflowed. Both are bounded by the directory's size. */
const writers = new Map<string, SeriesWriter>();

function keep(key: string, writer: SeriesWriter): SeriesWriter {
  if (writer.discards) return writer;
  writers.set(key, writer);
  onMove(() => writer.move());
  return writer;
}

/** This thread's writer for a series of the metric `name`. */
export function writerFor(name: string, declaration: Declaration, width: number): SeriesWriter {
  const key = describe(declaration);
  const known = writers.get(key);
  if (known) {
    checkLayout(declaration, known.declaration.layout);
    return known;
  }
  const shards = openSeries(declaration, width);
  if (shards) return keep(key, new SeriesWriter(declaration, width, shards));
  const overflowKey = `overflow ${declaration.kind} ${declaration.layout} ${name}`;
  return writers.get(overflowKey) ?? keep(overflowKey, new SeriesWriter(declaration, width, undefined));
}
