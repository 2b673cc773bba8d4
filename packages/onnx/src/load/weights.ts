import { setImmediate } from 'node:timers/promises';
import type { DataArray, DataType, Shape, TensorType } from '@heddle/types';
import { type Constant, constant, type Subgraph, type Value } from '@heddle/xnn-fusion';
import { elementTypes, sizeOf } from '../element-types.js';
import { quote, within } from '../errors.js';
import { byteLengthOf, decodeElements, type TensorProto, typeOfTensor } from '../proto/tensor.js';
import type { ExternalData } from './external-data.js';

/** Smaller tensors are mostly shapes and scalars, which fold away and need no place in the tensor heap. */
const LARGE_BYTES = 1024;
/** Loading lets the event loop run after about this many milliseconds. */
const TURN_MS = 4;

/** A stored tensor: an initializer or an attribute. It is usable once its `Weights` have loaded. */
export class Weight implements TensorType {
  readonly dtype: DataType;
  readonly shape: Shape;
  #small: DataArray | undefined;
  #large: Constant | undefined;
  #value: Value | undefined;

  constructor({ dtype, shape }: TensorType) {
    this.dtype = dtype;
    this.shape = shape;
  }

  /** Keeps a copy of `data`. */
  fill(data: DataArray): void {
    if (data.byteLength < LARGE_BYTES) this.#small = data.slice();
    else this.#large = constant(data, this.shape, this.dtype);
  }

  /** The same value serves every build, so a new input shape copies and hashes no weight. */
  value(g: Subgraph): Value {
    return (this.#value ??= this.#large
      ? g.constant(this.#large)
      : g.constant(this.#small as DataArray, this.shape, this.dtype));
  }

  dispose(): void {
    this.#large?.dispose();
  }
}

/** A model's stored tensors. All are declared before any is loaded, so a model that cannot run fails at once. */
export class Weights {
  readonly #all: Weight[] = [];
  #pending: [Weight, TensorProto][] = [];

  declare(proto: TensorProto): Weight {
    const weight = new Weight(typeOfTensor(proto));
    this.#all.push(weight);
    this.#pending.push([weight, proto]);
    return weight;
  }

  /** Copies in all that was declared, and lets go of the model file's bytes. */
  async load(files: ExternalData): Promise<void> {
    const pending = this.#pending.sort(([a], [b]) => byteLengthOf(b) - byteLengthOf(a));
    this.#pending = [];
    // Bytes in a file have no alignment, so each tensor passes through this buffer. The largest comes first.
    let staging: ArrayBuffer | undefined;
    let turnStart = performance.now();
    for (const [weight, proto] of pending) {
      const length = byteLengthOf(weight);
      const buffer = (): ArrayBuffer => (staging ??= new ArrayBuffer(length));
      const elements = (): DataArray => new elementTypes[weight.dtype].array(buffer(), 0, sizeOf(weight.shape));
      try {
        if (proto.external) await files.read(proto.external, length, () => new Uint8Array(buffer(), 0, length));
        else decodeElements(proto, elements());
        weight.fill(elements());
      } catch (error) {
        throw within(`the tensor ${quote(proto.name)}`, error);
      }
      if (performance.now() - turnStart < TURN_MS) continue;
      await setImmediate();
      turnStart = performance.now();
    }
  }

  dispose(): void {
    for (const weight of this.#all.splice(0)) weight.dispose();
  }
}
