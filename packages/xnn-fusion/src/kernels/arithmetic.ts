// The two ways in which a kernel holds the values of a fused expression: in the 32-bit lanes of vectors, or one at a time.
import type { DataType } from '@heddle/types';
import type { Dim } from '../graph/dim.js';
import type { MapFn } from '../graph/map-fns.js';
import type { ReduceFn } from '../graph/ops.js';
import { identityOf, reducers } from '../interpreter/reductions.js';
import type { IrOperand, MemoryRef, Register } from '../ir/instructions.js';
import type { Int, KernelBuilder } from '../ir/kernel-builder.js';
import { accumulate, emitMap, identityLanes } from './elementwise.js';
import { load, store, wrap } from './lanes.js';

export interface Arithmetic {
  load(k: KernelBuilder, from: MemoryRef, dtype: DataType, stride: Dim, count: Int): IrOperand;
  store(k: KernelBuilder, to: MemoryRef, value: IrOperand, dtype: DataType, stride: Dim, count: Int): void;
  map(k: KernelBuilder, fn: MapFn, from: DataType, to: DataType, operands: readonly IrOperand[]): IrOperand;
  /** A reduction starts a total, accumulates into it, and then finishes it. */
  start(k: KernelBuilder, fn: ReduceFn, dtype: DataType): Register;
  accumulate(k: KernelBuilder, fn: ReduceFn, dtype: DataType, total: Register, x: IrOperand): void;
  finish(k: KernelBuilder, total: Register, dtype: DataType): IrOperand;
}

const inLanes: Arithmetic = {
  load,
  store,
  map: emitMap,
  start: (k, fn, dtype) => k.move(identityLanes(fn, dtype)),
  accumulate,
  finish: wrap,
};

const inScalars: Arithmetic = {
  load: (k, from, dtype) => k.loadScalar(from, dtype),
  store: (k, to, value, dtype) => k.storeScalar(to, value, dtype),
  map: (k, fn, from, to, operands) => k.mapScalars({ fn, from, to }, operands),
  start: (k, fn, dtype) => k.scalar(identityOf(fn, dtype), dtype),
  accumulate: (k, fn, dtype, total, x) => k.mapScalars({ fn: reducers[fn], from: dtype, to: dtype }, [total, x], total),
  finish: (_, total) => total,
};

export const arithmeticOf = ({ machine }: KernelBuilder): Arithmetic => (machine.lanes === 1 ? inScalars : inLanes);
