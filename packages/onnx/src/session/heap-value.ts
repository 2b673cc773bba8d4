import type { DataArray, DataType, Shape, TensorData } from '@heddle/types';
import type { Resident } from '@heddle/xnn-fusion';
import type { Values } from './runner.js';

/** A value of a run that lies in the tensor heap. It is copied out only if JavaScript reads its elements. */
export class HeapValue implements TensorData {
  readonly dtype: DataType;
  readonly shape: Shape;
  readonly resident: Resident;
  #data: DataArray | undefined;

  /** Takes ownership of `resident`, which `disposeAll` frees. */
  constructor(resident: Resident) {
    this.dtype = resident.dtype;
    this.shape = resident.shape;
    this.resident = resident;
  }

  /** Copies the elements out ahead of a read, without blocking the event loop. */
  async fetch(): Promise<void> {
    this.#data ??= await this.resident.readAsync();
  }

  get data(): DataArray {
    return (this.#data ??= this.resident.read());
  }
}

/** Frees what a run that has ended holds in the heap. */
export function disposeAll(values: Values): void {
  for (const value of values.values()) if (value instanceof HeapValue) value.resident.dispose();
}
