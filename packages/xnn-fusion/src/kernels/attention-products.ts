// The two products of attention: queries by keys into a thread's workspace, and weights by values out of it.
import { times } from '../graph/dim.js';
import { range } from '../graph/shape.js';
import type { IrOperand, Machine, MemoryRef, Register } from '../ir/instructions.js';
import { at, type Int, type KernelBuilder, splatAt } from '../ir/kernel-builder.js';
import { advance, countDown, repeat, sweep } from '../ir/loops.js';
import { KEYS, RESULT, VALUES, workspaceLayout } from './attention-layout.js';
import { KEY_PANEL_VECTORS } from './key-pack-kernel.js';
import { addLaneProducts } from './lane-products.js';
import { lanesFrom, store, vectorsAcross } from './lanes.js';
import type { AttentionPlan } from './plans.js';

/** One item's state. The pointers are at its first query and its first key. */
export interface Item {
  readonly pointers: readonly Register[];
  readonly workspace: Register;
  /** How many of its queries exist. */
  readonly queries: Int;
  /** How many keys it reads, which is at least one. */
  readonly keys: Register;
}

/** The keys in one trip of the loop over the values, which are enough to hide the loop's own instructions. */
const KEYS_IN_TRIP = 2;
/** How far ahead packed keys and values are fetched. A long sequence's outgrow the second-level cache. */
const PREFETCHED_BYTES = 2048;

const wholeVector = (k: KernelBuilder) => ({ count: k.machine.lanes, bytes: 4, stride: 4 });

/** Products of several queries with packed keys. */
export function multiplyPackedKeys(k: KernelBuilder, plan: AttentionPlan, { pointers, workspace, keys }: Item): void {
  const { rows, depth } = plan;
  const { lanes, unroll, multipliesByLane } = k.machine;
  const { queryBytes, scores, scoreStride } = workspaceLayout(plan, lanes);
  const keyPanel = KEY_PANEL_VECTORS * lanes;
  const [queries, packed, to] = [workspace, pointers[KEYS], workspace].map((pointer) => k.set(pointer));
  countDown(k, k.set(keys), 1, keyPanel, () => {
    const totals = range(rows).map(() => range(KEY_PANEL_VECTORS).map(() => k.move(0)));
    const width = multipliesByLane ? lanes : Math.min(unroll, 2);
    sweep(k, { total: depth, width }, [queries, packed], [4, 4 * keyPanel], (steps) => {
      if (multipliesByLane) {
        k.prefetch(at(packed, PREFETCHED_BYTES));
        return addLaneProducts(k, {
          op: 'fmaLane',
          totals,
          steps: steps as number,
          isContiguous: true,
          inputAt: (row) => at(queries, row * queryBytes),
          columnsAt: (step, v) => at(packed, 4 * (step * keyPanel + v * lanes)),
        });
      }
      for (let step = 0; step < (steps as number); step++) {
        k.prefetch(at(packed, PREFETCHED_BYTES + 4 * step * keyPanel));
        const columns = range(KEY_PANEL_VECTORS).map((v) => k.move(at(packed, 4 * (step * keyPanel + v * lanes))));
        totals.forEach((sums, row) => {
          const x = k.move(splatAt(queries, row * queryBytes + 4 * step));
          sums.forEach((sum, v) => k.fma(x, columns[v], sum, sum));
        });
      }
    });
    totals.forEach((sums, row) =>
      sums.forEach((sum, v) => k.store(at(to, scores + v * scoreStride + 4 * lanes * row), sum, wholeVector(k))),
    );
    advance(k, [packed, to], [4 * keyPanel * depth, KEY_PANEL_VECTORS * scoreStride]);
  });
}

/** A vector whose lane `i` is the sum of the lanes of `vectorAt(i)`. Each round halves the number of vectors. */
function sumEach(k: KernelBuilder, vectorAt: (i: number) => Register, first = 0, count = k.machine.lanes): Register {
  if (count === 1) return vectorAt(first);
  const half = count / 2;
  const [low, high] = [first, first + half].map((start) => sumEach(k, vectorAt, start, half));
  const isHigh = k.hold(k.lanes((lane) => (lane & half ? -1 : 0)));
  return k.binary('fadd', k.select(isHigh, high, low), k.swap(k.select(isHigh, low, high), half));
}

/** The products of a single query with keys that are read in place. Packing them would take longer than this does. */
export function multiplyKeys(k: KernelBuilder, plan: AttentionPlan, { pointers, workspace, keys }: Item): void {
  const { lanes } = k.machine;
  const { scores, scoreStride } = workspaceLayout(plan, lanes);
  const [from, to, left] = [pointers[KEYS], workspace, keys].map((x) => k.set(x));
  const addProducts = (sum: Register): void => {
    vectorsAcross(plan.depth, lanes).forEach((count, v) => {
      const product = k.fma(
        at(from, 4 * lanes * v),
        at(workspace, 4 * lanes * v),
        sum,
        count === lanes ? sum : undefined,
      );
      if (product !== sum) k.move(k.select(lanesFrom(k, count), sum, product), sum);
    });
    advance(k, [from], [plan.keys.strides[KEYS]]);
  };
  const multiply = (isLast: boolean): void => {
    const products = sumEach(k, (key) => {
      const sum = k.move(0);
      if (isLast) k.when(left, 'ge', key + 1, () => addProducts(sum));
      else addProducts(sum);
      return sum;
    });
    k.store(at(to, scores), products, wholeVector(k));
    advance(k, [to], [scoreStride]);
  };
  countDown(k, left, lanes, lanes, () => multiply(false));
  k.when(left, 'ge', 1, () => multiply(true));
}

/** How many columns of the values are summed in one pass over the keys. */
export function mixedWidth(
  { rows, width }: Pick<AttentionPlan, 'rows' | 'width'>,
  { lanes, registers, multipliesByLane }: Machine,
): number {
  const fitting = multipliesByLane ? (registers - 1 - rows) / rows : (registers - 1) / (rows + 1);
  const mostVectors = rows === 1 ? 8 : Math.floor(fitting);
  const allVectors = Math.ceil(width / lanes);
  return lanes * Math.ceil(allVectors / Math.ceil(allVectors / mostVectors));
}

/** Sums the values by the weights in the workspace, and stores the item's results. */
export function mixValues(k: KernelBuilder, plan: AttentionPlan, { pointers, workspace, queries, keys }: Item): void {
  const { rows } = plan;
  const { lanes, multipliesByLane } = k.machine;
  const keysInTrip = multipliesByLane ? lanes : KEYS_IN_TRIP;
  const { factors, scores, scoreStride } = workspaceLayout(plan, lanes);
  const width = mixedWidth(plan, k.machine);

  sweep(k, { total: plan.width, width }, [pointers[VALUES], pointers[RESULT]], [plan.valueStride, 4], (columns) => {
    const counts = vectorsAcross(columns, lanes);
    const totals = range(rows).map(() => counts.map(() => k.move(0)));
    const [values, weights, left] = [pointers[VALUES], workspace, keys].map((x) => k.set(x));
    const startKey = (key: number): MemoryRef => {
      const from = k.at(values, times(plan.keys.strides[VALUES], key));
      if (rows > 1) k.prefetch(at(from.base, from.offset + PREFETCHED_BYTES));
      return from;
    };
    const loadValues = (from: MemoryRef, v: number): IrOperand => {
      const x = at(from.base, from.offset + 4 * lanes * v);
      // The lanes past a value's end hold other data, which may be subnormal and so slow to multiply. They are cleared.
      return counts[v] === lanes
        ? k.move(x)
        : k.binary(
            'and',
            k.lanes((lane) => -(lane < (counts[v] as number))),
            x,
          );
    };
    const mixByLane = (count: number): void => {
      const starts = range(count).map(startKey);
      addLaneProducts(k, {
        op: 'fmaLane',
        totals,
        steps: count,
        isContiguous: true,
        inputAt: (query) => at(weights, scores + 4 * lanes * query),
        columnsAt: (key, v) => loadValues(starts[key], v),
      });
    };
    const mixBySplat = (count: number): void => {
      for (let key = 0; key < count; key++) {
        const from = startKey(key);
        const row = counts.map((_, v) => loadValues(from, v));
        totals.forEach((sums, query) => {
          const weight = k.move(splatAt(weights, scores + 4 * (lanes * query + key)));
          sums.forEach((sum, v) => k.fma(weight, row[v], sum, sum));
        });
      }
    };
    const mix = (count: number): void => {
      (multipliesByLane ? mixByLane : mixBySplat)(count);
      advance(k, [values, weights], [plan.keys.strides[VALUES], 4], count);
    };
    countDown(k, left, lanes, lanes, () => {
      repeat(k, lanes / keysInTrip, () => mix(keysInTrip));
      advance(k, [weights], [scoreStride - 4 * lanes]);
    });
    countDown(k, left, 1, 1, () => mix(1));

    totals.forEach((sums, query) => {
      const put = (): void => {
        const factor = k.move(at(workspace, factors + 64 * query));
        const to = k.at(pointers[RESULT], times(plan.queries.strides[RESULT], query));
        sums.forEach((sum, v) => {
          let result = k.binary('fmul', sum, factor);
          if (plan.zeroes === 'all') result = k.binary('and', result, k.binary('feq', factor, factor));
          store(k, at(to.base, to.offset + 4 * lanes * v), result, 'f32', 4, counts[v]);
        });
      };
      if (typeof queries !== 'number') k.when(queries, 'ge', query + 1, put);
      else if (query < queries) put();
    });
  });
}
