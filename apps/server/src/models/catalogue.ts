// The models by name and version. A name in a URL is only ever looked up here, and never reaches the file system.
import type { InferenceSession } from '@heddle/onnx';
import { fail, quote, within } from '../errors.js';
import type { ModelSource } from '../options.js';
import { Model } from './model.js';

export class Catalogue {
  /** Each name's versions, lowest first. They are `undefined` while models load. */
  readonly #models = new Map<string, Map<string, Model | undefined>>();
  readonly #sources: readonly ModelSource[];
  readonly loaded: Model[] = [];

  constructor(sources: readonly ModelSource[]) {
    this.#sources = sources.toSorted((a, b) => (a.version ?? 1) - (b.version ?? 1));
    for (const { name, version = 1 } of this.#sources) {
      this.#models.set(name, (this.#models.get(name) ?? new Map()).set(String(version), undefined));
    }
  }

  /** No model takes a request until all have loaded, so a start that fails or is stopped loses none. */
  async load(options: InferenceSession.SessionOptions): Promise<void> {
    for (const source of this.#sources) {
      const model = await Model.load(source, options).catch((error: unknown) => {
        throw within(`Cannot serve ${quote(source.name)}`, error);
      });
      this.loaded.push(model);
    }
    for (const model of this.loaded) this.#models.get(model.name)?.set(model.version, model);
  }

  versionsOf(name: string): string[] {
    return [...(this.#models.get(name) ?? fail('NOT_FOUND', `There is no model ${quote(name)}.`)).keys()];
  }

  /** Gives `undefined` while models load. Without a version, it is the highest. */
  find(name: string, version: string | undefined): Model | undefined {
    const versions = this.versionsOf(name);
    if (version !== undefined && !versions.includes(version)) {
      fail('NOT_FOUND', `The model ${quote(name)} has no version ${quote(version)}. It has ${versions.join(', ')}.`);
    }
    return this.#models.get(name)?.get(version ?? (versions.at(-1) as string));
  }

  get(name: string, version: string | undefined): Model {
    return this.find(name, version) ?? fail('UNAVAILABLE', 'The server is still loading its models.');
  }

  async release(): Promise<void> {
    await Promise.all(this.loaded.map((model) => model.release()));
  }
}
