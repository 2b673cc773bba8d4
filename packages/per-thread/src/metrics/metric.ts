// What counters, gauges and histograms have in common: their options, and how a name and labels lead to a handle.
import { inspect } from 'node:util';
import { HeddleError } from '@heddle/types';
import { HEADROOM, type MetricKind, quoteName, tryDeclare } from '../registry/directory.js';
import { onMove } from '../registry/registry.js';
import { widthOf } from '../storage/shards.js';
import { checkLabels, isObject, type Labels, LabelTrie, seriesName } from './labels.js';
import { type SeriesWriter, writerFor } from './writer.js';

/** Describes a counter or a gauge. */
export interface MetricOptions {
  /** The same name in any thread is the same metric. */
  readonly name: string;
  /** What it measures, for exporters. The first text that any thread gives for the name is kept. */
  readonly help?: string;
  /**
   * The labels that `labels()` takes, which then also takes their values in this order. With these, the series without
   * labels is exported only if it is used.
   */
  readonly labelNames?: readonly string[];
}

/** A metric's handle, from which its series with further labels are found. */
export type Labelled<Metric> = Metric & {
  /** The series with these labels as well as its own. The same labels give the same series in every thread. */
  labels(labels: Labels): Labelled<Metric>;
  /** The same, with a value for each of the metric's `labelNames`, in their order. */
  labels(...values: (string | number)[]): Labelled<Metric>;
};

/** One series of a metric, with all its parts checked. */
export interface SeriesSpec {
  readonly kind: MetricKind;
  readonly name: string;
  readonly labels: Labels;
  readonly labelNames?: readonly string[] | undefined;
  /** Set for a histogram. */
  readonly bounds?: readonly number[];
}

function openWriter({ kind, name, labels, bounds }: SeriesSpec): SeriesWriter {
  const layout = bounds ? `[${bounds.join(', ')}]` : 'f64';
  return writerFor(name, { kind, name: seriesName(name, labels), layout }, widthOf(bounds));
}

export abstract class MetricHandle {
  readonly #spec: SeriesSpec;
  #writer: SeriesWriter | undefined;
  #children: LabelTrie<this> | undefined;

  /** Without a `writer`, the series is entered in the registry when it is first used. */
  constructor(spec: SeriesSpec, writer?: SeriesWriter) {
    this.#spec = spec;
    this.#writer = writer;
  }

  labels(...given: unknown[]): this {
    const names = this.#spec.labelNames;
    if (given.length === 1 && typeof given[0] === 'object') {
      return this.#children?.get(given[0]) ?? this.#child(Object.entries(checkLabels(this.#spec.name, given[0])));
    }
    if (given.length !== names?.length) this.#refuseLabels(`${given.length} label values`);
    return this.#children?.getByPosition(names, given) ?? this.#child(names.map((name, i) => [name, given[i]]));
  }

  protected get writer(): SeriesWriter {
    return (this.#writer ??= openWriter(this.#spec));
  }

  /** Names the series in an error. */
  protected get what(): string {
    return `${this.#spec.kind} ${seriesName(this.#spec.name, this.#spec.labels)}`;
  }

  #child(entries: [string, unknown][]): this {
    const spec = this.#spec;
    const labels = { ...spec.labels, ...checkLabels(spec.name, Object.fromEntries(entries)) };
    const unknown = spec.labelNames && entries.find(([name]) => !spec.labelNames?.includes(name));
    if (unknown) this.#refuseLabels(`the label ${inspect(unknown[0])}`);
    const { handle, isKept } = handleOf(this.constructor as HandleClass<this>, { ...spec, labels });
    if (isKept) (this.#children ??= new LabelTrie()).set(entries, handle);
    return handle;
  }

  #refuseLabels(given: string): never {
    const names = this.#spec.labelNames;
    const cure = names ? `Its labelNames are ${inspect(names)}.` : 'Give an object, or declare it with labelNames.';
    throw new HeddleError('INVALID_ARGUMENT', `The ${this.what} was given ${given}. ${cure}`);
  }
}

type HandleClass<Handle> = new (spec: SeriesSpec, writer?: SeriesWriter) => Handle;

/** The handles of each series, by their label names as JSON. */
const handles = new Map<SeriesWriter, Map<string, MetricHandle>>();

/** A handle that overflows is not kept, or unbounded labels would fill this thread's heap instead of the registry. */
function handleOf<Handle extends MetricHandle>(
  Class: HandleClass<Handle>,
  spec: SeriesSpec,
): { handle: Handle; isKept: boolean } {
  const writer = openWriter(spec);
  if (writer.overflows) return { handle: new Class(spec, writer), isKept: false };
  const key = JSON.stringify(spec.labelNames ?? null);
  const known = handles.get(writer) ?? new Map<string, MetricHandle>();
  const handle = (known.get(key) as Handle | undefined) ?? new Class(spec, writer);
  handles.set(writer, known.set(key, handle));
  return { handle, isKept: true };
}

/** The help texts that this thread has entered, by kind and name. */
const helpTexts = new Set<string>();

function declareHelp({ kind, name }: SeriesSpec, help: string): void {
  const enter = (): boolean =>
    tryDeclare({ kind: `${kind} help`, name: quoteName(name), layout: help }, 0, HEADROOM.overflow) >= 0;
  if (helpTexts.has(`${kind} ${name}`) || !enter()) return;
  helpTexts.add(`${kind} ${name}`);
  onMove(enter);
}

/** This thread's handles of one kind of metric. */
export class MetricCache<Handle extends MetricHandle> {
  readonly #kind: MetricKind;
  readonly #Class: HandleClass<Handle>;
  readonly #byName = new Map<unknown, LabelTrie<Handle>>();

  constructor(kind: MetricKind, Class: HandleClass<Handle>) {
    this.#kind = kind;
    this.#Class = Class;
  }

  /** The handle that `open` gave for these arguments before, if it did. */
  find(name: unknown, labels: unknown): Handle | undefined {
    return this.#byName.get(name)?.get(labels);
  }

  open(name: string, given: unknown, bounds?: readonly number[]): Handle {
    const labels = checkLabels(name, given);
    const { handle, isKept } = handleOf(this.#Class, { kind: this.#kind, name, labels, bounds });
    if (!isKept) return handle;
    const trie = this.#byName.get(name) ?? new LabelTrie<Handle>();
    trie.set(Object.entries(labels), handle);
    this.#byName.set(name, trie);
    return handle;
  }

  declare({ name, help, labelNames }: MetricOptions, bounds?: readonly number[]): Handle {
    const what = `${this.#kind} ${quoteName(name)}`;
    if (help !== undefined && typeof help !== 'string') {
      throw new HeddleError('INVALID_ARGUMENT', `The help of the ${what} is ${inspect(help)}. Give a string.`);
    }
    if (labelNames !== undefined && !areDistinctNames(labelNames)) {
      throw new HeddleError(
        'INVALID_ARGUMENT',
        `The labelNames of the ${what} are ${inspect(labelNames)}. Give distinct names, such as ['route', 'status'].`,
      );
    }
    const spec = { kind: this.#kind, name, labels: {}, labelNames: labelNames && [...labelNames], bounds };
    const handle = labelNames?.length ? new this.#Class(spec) : handleOf(this.#Class, spec).handle;
    if (help) declareHelp(spec, help);
    return handle;
  }
}

function areDistinctNames(names: unknown): boolean {
  if (!Array.isArray(names)) return false;
  return [...names].every((name) => typeof name === 'string') && new Set(names).size === names.length;
}

/** Whether a call has the form with options. Further arguments would be ignored there, so they are refused. */
export function isOptionsCall<Options extends MetricOptions>(
  first: string | Options,
  second: unknown,
): first is Options {
  if (!isObject(first)) return false;
  if (second === undefined) return true;
  throw new HeddleError(
    'INVALID_ARGUMENT',
    `The options ${inspect(first)} cannot be followed by ${inspect(second)}. Give labels to labels() on the result.`,
  );
}
