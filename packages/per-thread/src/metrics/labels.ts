import { inspect } from 'node:util';
import { HeddleError } from '@heddle/types';
import { quoteName } from '../registry/directory.js';

/** Tells apart the series of one counter, gauge or histogram. Order does not matter, and a number equals its text. */
export type Labels = Readonly<Record<string, string | number>>;

export const NO_LABELS: Labels = {};

export function isObject(value: unknown): value is Labels {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Checks a user's labels, and returns a copy that later changes to them do not affect. */
export function checkLabels(name: string, labels: unknown): Labels {
  const copy = isObject(labels) && { ...labels };
  if (copy && Object.values(copy).every((value) => typeof value === 'string' || typeof value === 'number')) return copy;
  throw new HeddleError(
    'INVALID_ARGUMENT',
    `The labels of ${quoteName(name)} are ${inspect(labels)}. Give an object of strings or numbers, such as { route: '/a' }.`,
  );
}

/** The name of one series, as JSON: the quoted name, then the sorted labels if it has any. */
export function seriesName(name: string, labels: Labels): string {
  const quoted = quoteName(name);
  const keys = Object.keys(labels).sort();
  if (keys.length === 0) return quoted;
  return `${quoted} ${JSON.stringify(Object.fromEntries(keys.map((key) => [key, String(labels[key])])))}`;
}

/** The inverse of `seriesName`. */
export function parseSeriesName(series: string): { name: string; labels: Record<string, string> } {
  let end = 1;
  while (series[end] !== '"') end += series[end] === '\\' ? 2 : 1;
  return {
    name: JSON.parse(series.slice(0, end + 1)) as string,
    labels: JSON.parse(series.slice(end + 1) || '{}') as Record<string, string>,
  };
}

/**
 * A cache from labels to handles that builds no string: each label's name and value lead one level down, in the order
 * in which the caller wrote them. Only checked labels are put in, so a hit needs no checking.
 */
export class LabelTrie<Handle> {
  /** The handle for the labels that lead to this node. */
  handle: Handle | undefined;
  /** The children, by label name and then by value. */
  #branches: Map<string, Map<unknown, LabelTrie<Handle>>> | undefined;
  /** The newest branch. Most nodes have only one, and comparing its name saves a `Map` look-up. */
  #name: string | undefined;
  #values: Map<unknown, LabelTrie<Handle>> | undefined;

  get(labels: unknown): Handle | undefined {
    if (!isObject(labels)) return undefined;
    let node: LabelTrie<Handle> | undefined;
    for (const name in labels) {
      // V8 removes this form of the test from a for-in loop, which it does not do for `Object.hasOwn`.
      if (!Object.prototype.hasOwnProperty.call(labels, name)) continue;
      node = (node ?? this).#child(name, labels[name]);
      if (node === undefined) return undefined;
    }
    return (node ?? this).handle;
  }

  /** Like `get`, for the labels that pair each name with the value at its index. */
  getByPosition(names: readonly string[], values: readonly unknown[]): Handle | undefined {
    let node: LabelTrie<Handle> | undefined;
    for (let i = 0; i < names.length; i++) {
      node = (node ?? this).#child(names[i], values[i]);
      if (node === undefined) return undefined;
    }
    return (node ?? this).handle;
  }

  set(labels: readonly (readonly [string, unknown])[], handle: Handle): void {
    labels.reduce<LabelTrie<Handle>>((node, [name, value]) => node.#addChild(name, value), this).handle = handle;
  }

  #child(name: string, value: unknown): LabelTrie<Handle> | undefined {
    return (name === this.#name ? this.#values : this.#branches?.get(name))?.get(value);
  }

  #addChild(name: string, value: unknown): LabelTrie<Handle> {
    this.#branches ??= new Map();
    this.#name = name;
    this.#values = this.#branches.get(name) ?? new Map<unknown, LabelTrie<Handle>>();
    const child = this.#values.get(value) ?? new LabelTrie<Handle>();
    this.#branches.set(name, this.#values.set(value, child));
    return child;
  }
}
