// A function's programs on disk. Each entry stands alone: it says which inputs the program serves and what it gives, so
// that a new process can run it without calling the builder.
import { availableParallelism } from 'node:os';
import { byteLengthOf, type DataType } from '@heddle/types';
import { loadCode, newId } from '../compile/code.js';
import type { Compiled, CompileOptions } from '../compile/compile.js';
import { link, placeAt } from '../compile/link.js';
import { type Contents, install } from '../compile/load.js';
import { type Defer, shareWeights } from '../compile/weights.js';
import type { Size } from '../graph/dim.js';
import { Scope } from '../graph/scope.js';
import type { Signature } from '../graph/signature.js';
import { getHeap } from '../runtime/heap.js';
import type { LoadedProgram } from '../runtime/loaded-program.js';
import type { Program } from '../runtime/program.js';
import type { Target } from '../targets/targets.js';
import { type CacheFolder, type CacheOptions, tagOf } from './folder.js';
import { FIRST_WEIGHT_SLOT, relocate } from './relocate.js';
import { decodeSizes, type EncodedSizes, encodeSizes } from './size-codec.js';
import { StoredWeights, type WeightBytes } from './stored-weights.js';

const SUFFIX = '.program';
/**
 * The most programs to store for one function. A look-up reads them all, so one for each input shape would slow it
 * down.
 */
const MOST_PROGRAMS = 64;

interface EncodedSignature extends Pick<Signature, 'pattern' | 'isRead'> {
  readonly example: readonly number[];
  readonly appends: readonly { readonly result: number; readonly parameter: number; readonly axis: number }[];
  readonly dtypes: readonly DataType[];
  /** Three lists of guards, the appends' capacities, and each result's sizes. */
  readonly sizes: EncodedSizes;
}

/** An entry's JSON. Its payload is a `Body` as JSON, and then each kernel's code. */
interface Head {
  readonly key: string;
  readonly signature: EncodedSignature;
  readonly guards: EncodedSizes;
  readonly isFixed: boolean;
  readonly lengths: readonly number[];
}

interface Body {
  readonly program: Program;
  readonly sizes: EncodedSizes;
  readonly weights: readonly string[];
}

export interface Restored {
  readonly loaded: LoadedProgram;
  readonly scope: Scope;
  readonly isFixed: boolean;
  readonly steps: number;
}

function encodeSignature({ pattern, scope, isRead, appends, results }: Signature): EncodedSignature {
  return {
    pattern,
    isRead,
    example: scope.example,
    appends: appends.map(({ result, parameter, axis }) => ({ result, parameter, axis })),
    dtypes: results.map(({ dtype }) => dtype),
    sizes: encodeSizes([...scope.guards, appends.map(({ capacity }) => capacity), ...results.map(({ dims }) => dims)]),
  };
}

function decodeSignature({ pattern, isRead, example, appends, dtypes, sizes }: EncodedSignature): Signature {
  const [zero, notZero, notNegative, capacities, ...results] = decodeSizes(sizes);
  return {
    pattern: { sizes: pattern.sizes, appendAxes: pattern.appendAxes.map((axis) => axis ?? undefined) },
    isRead,
    scope: Scope.guardedBy(example, [zero, notZero, notNegative]),
    appends: appends.map((append, i) => ({ ...append, capacity: capacities[i] })),
    results: results.map((dims, i) => ({ dtype: dtypes[i], dims })),
  };
}

/** Code depends on the CPU's features, and WebAssembly's on what V8 accepts and on how it multiplies bytes. */
const nameOf = ({ machine, engine }: Target): string =>
  machine.name +
  (machine.hasDots ? '_vnni' : '') +
  (engine === 'wasm' ? `_${tagOf(process.versions.v8 + machine.hasMaddBytes)}` : '');

type Settings = Pick<CompileOptions, 'name' | 'target' | 'threads' | 'useSlinky' | 'useWinograd' | 'exactResults'>;

/** The programs of one function for one family of inputs. */
export class ProgramStore {
  readonly #folder: CacheFolder;
  readonly #settings: Settings;
  readonly #key: string;

  constructor({ folder, key }: CacheOptions, family: string, settings: Settings) {
    const { target, threads = availableParallelism(), useSlinky, useWinograd, exactResults } = settings;
    this.#folder = folder;
    this.#settings = settings;
    this.#key = JSON.stringify([key, family, nameOf(target), threads, useSlinky, useWinograd, exactResults]);
  }

  /** The signature of a stored program, if `fits` accepts one. */
  findSignature(fits: (signature: Signature) => boolean): Signature | undefined {
    for (const name of this.#names()) {
      const head = this.#folder.read(name) as Head | undefined;
      const signature = head?.key === this.#key ? decodeSignature(head.signature) : undefined;
      if (signature && fits(signature)) return signature;
    }
    return undefined;
  }

  openWeights(): StoredWeights {
    return new StoredWeights(this.#folder, nameOf(this.#settings.target));
  }

  /** Loads a program that serves these symbols, if the folder has one and all its weights. An exact one comes first. */
  *restore(
    signature: Signature,
    symbols: readonly number[],
    mustBeExact: boolean,
    defer: Defer,
  ): Generator<void, Restored | undefined> {
    const encoded = JSON.stringify(encodeSignature(signature));
    for (const name of this.#names(tagOf(encoded))) {
      using entry = this.#folder.openEntry(name);
      const head = entry?.value as Head | undefined;
      if (!entry || head?.key !== this.#key || JSON.stringify(head.signature) !== encoded) continue;
      const scope = Scope.guardedBy(symbols, decodeSizes(head.guards));
      if (!scope.admits(symbols) || (mustBeExact && !head.isFixed)) continue;
      let end = 0;
      const [text, ...kernels] = head.lengths.map((length) => entry.payload.subarray(end, (end += length)));
      const body = JSON.parse(text.toString()) as Body;
      const loaded = yield* this.#load(body, kernels, defer);
      if (loaded) return { loaded, scope, isFixed: head.isFixed, steps: body.program.steps.length };
    }
    return undefined;
  }

  /** Writes a program that has just been loaded, and those of its weights that the folder lacks. */
  *save(signature: Signature, compiled: Compiled, { weights, codes }: Contents): Generator<void, void> {
    const heap = getHeap();
    // A program with weights outside the heap is not stored: a later process could not map so many into its heap.
    const isOutside = (address: number): boolean => address < 0 || address >= heap.buffer.byteLength;
    if ([...weights.values()].some(isOutside) || this.#names().length >= MOST_PROGRAMS) return;
    const byKey = new Map<string, WeightBytes>();
    for (const [node, key] of compiled.weights)
      byKey.set(key, {
        bytes: heap.bytes(weights.get(node) as number, byteLengthOf(node)),
        isTable: node.op.kind === 'constant',
      });
    using stored = this.openWeights();
    if (!(yield* stored.save(byKey))) return;

    const slots = new Map([...byKey.keys()].map((key, i) => [key, FIRST_WEIGHT_SLOT + i]));
    const kernels = new Map([...codes.values()].map(({ id, bytes }) => [id, bytes]));
    const ids = [...kernels.keys()];
    const { program, sizes } = yield* link(
      compiled,
      (node) => [slots.get(compiled.weights.get(node) as string) as number, 0],
      (plan) => {
        const code = codes.get(plan);
        return { address: ids.indexOf(code?.id as number), sizes: code?.sizes ?? [] };
      },
    );
    const body: Body = { program, sizes: encodeSizes([sizes]), weights: [...byKey.keys()] };
    const parts = [Buffer.from(JSON.stringify(body)), ...kernels.values()];
    const head: Head = {
      key: this.#key,
      signature: encodeSignature(signature),
      guards: encodeSizes(compiled.scope.guards),
      isFixed: compiled.isFixed,
      lengths: parts.map(({ length }) => length),
    };
    const tags = [this.#key, JSON.stringify(head.signature), JSON.stringify(head.guards)].map(tagOf);
    const name = tags.toSpliced(2, 0, head.isFixed ? 'exact' : 'general').join('-') + SUFFIX;
    yield* this.#folder.writeEntry(name, head, { payload: Buffer.concat(parts) });
  }

  #names(signatureTag = ''): string[] {
    const prefix = `${tagOf(this.#key)}-${signatureTag}`;
    return this.#folder
      .list()
      .filter((name) => name.startsWith(prefix) && name.endsWith(SUFFIX))
      .sort();
  }

  *#load(body: Body, kernels: readonly Uint8Array[], defer: Defer): Generator<void, LoadedProgram | undefined> {
    const { name, target } = this.#settings;
    using stored = this.openWeights();
    if (!body.weights.every((key) => stored.has(key))) return undefined;
    const places: [number, number][] = [];
    for (const key of body.weights) {
      const address = yield* shareWeights(key, () => stored.acquire(key), defer);
      if (address === undefined) return undefined;
      places.push(placeAt(address));
    }
    const codes = kernels.map((bytes) => ({ id: newId(), bytes }));
    const code = loadCode(codes, target.engine);
    defer(() => code[Symbol.dispose]());
    const linked = { program: { ...body.program, name }, sizes: decodeSizes(body.sizes)[0] as Size[] };
    yield;
    return yield* install(relocate(linked, places, codes.map(code.addressOf)), defer);
  }
}
