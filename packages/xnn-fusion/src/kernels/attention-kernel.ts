// The attention kernel. An item takes a few queries through three stages, in its thread's workspace: their products
// with the keys, a softmax of each query's scores, and the sum of the values by those weights. So the whole matrix of
// scores never exists.
import { ceilDiv, type Dims, minus } from '../graph/dim.js';
import { range } from '../graph/shape.js';
import type { Register } from '../ir/instructions.js';
import { at, type KernelBuilder } from '../ir/kernel-builder.js';
import { advance, countDown, locateItem, repeat, scaleAll, seek, stripLength, sweep } from '../ir/loops.js';
import { FROM, QUERIES, TO, workspaceBytes, workspaceLayout, WORKSPACES } from './attention-layout.js';
import { type Item, mixValues, multiplyKeys, multiplyPackedKeys } from './attention-products.js';
import { ExpressionEmitter, type Site } from './expression.js';
import { KEY_PANEL_VECTORS } from './key-pack-kernel.js';
import { lanesFrom } from './lanes.js';
import { expOfModerate } from './math.js';
import type { AttentionPlan } from './plans.js';

/** A score this far below the largest gets a weight of 0. Smaller weights would be subnormal, which is slow. */
const LEAST_EXPONENT = -80;

/** The items of one thread. Thread `t` is given their numbers plus `t` times their count, and so finds its workspace. */
export const attentionGrid = ({ batch, queries, rows }: AttentionPlan): Dims => [
  ...batch.map(({ size }) => size),
  ceilDiv(queries.size, rows),
];

/** Copies the item's queries into its workspace. If the last item has too few, the rest are zeros. */
function copyQueries(k: KernelBuilder, plan: AttentionPlan, { pointers, workspace, queries }: Item): void {
  const { lanes } = k.machine;
  const [from, to, left] = [pointers[QUERIES], workspace, queries].map((x) => k.set(x));
  repeat(k, plan.rows, () => {
    sweep(k, { total: plan.depth, width: lanes }, [from, to], [4, 4], (count) => {
      const x = k.move(0);
      k.when(left, 'ge', 1, () => k.move(count === lanes ? at(from) : k.select(lanesFrom(k, count), x, at(from)), x));
      k.store(at(to), x, { count: lanes, bytes: 4, stride: 4 });
    });
    advance(k, [from, to, left], [plan.queries.strides[QUERIES], workspaceLayout(plan, lanes).queryBytes, -1]);
  });
}

/**
 * The first key that any of the item's queries sees, rounded down to a whole panel, and the count from there to the
 * last.
 */
function findKeys(
  k: KernelBuilder,
  plan: AttentionPlan,
  { pointers, queries }: Omit<Item, 'keys'>,
): [Register, Register] {
  const { size } = plan.keys;
  const [first, end] = [k.set(minus(size, 1)), k.set(0)];
  const bounds = [k.set(pointers[FROM]), k.set(pointers[TO])];
  repeat(k, queries, () => {
    k.atMost(first, k.loadInt(at(bounds[0])));
    k.atLeast(end, k.loadInt(at(bounds[1])));
    advance(k, bounds, plan.queries.strides.slice(FROM));
  });
  const keyPanel = KEY_PANEL_VECTORS * k.machine.lanes;
  const start = k.scale(k.divide(k.atLeast(first, 0), keyPanel), keyPanel);
  return [start, k.atLeast(k.add(k.atMost(end, size), k.scale(start, -1)), 1)];
}

function acrossLanes(k: KernelBuilder, op: 'fadd' | 'fmax', x: Register): void {
  for (let distance = 1; distance < k.machine.lanes; distance *= 2) k.binary(op, x, k.swap(x, distance), x);
}

/** Turns each query's products into scores, in place, and notes the largest. */
function scoreKeys(k: KernelBuilder, plan: AttentionPlan, item: Item, firstKey: Register | undefined): void {
  const { lanes } = k.machine;
  const { factors, scores, scoreStride } = workspaceLayout(plan, lanes);
  const whole = { count: lanes, bytes: 4, stride: 4 };
  const expression = new ExpressionEmitter(k, { ...plan, stores: [] }, plan.keys.strides);
  const extras = range(plan.operands.length).slice(FROM);
  const starts = extras.map((operand) => k.set(item.pointers[operand]));
  const [row, factor] = [k.set(item.workspace), k.set(item.workspace)];

  const findScores = (): Register => {
    const largest = k.move(-Infinity);
    const moving = starts.map((start, i) => (plan.keys.strides[extras[i]] === 0 ? start : k.set(start)));
    const [place, left] = [k.set(row), k.set(item.keys)];
    const keys =
      firstKey &&
      k.binary(
        'iadd',
        k.splat(firstKey),
        k.lanes((lane) => lane),
      );
    countDown(k, left, 1, lanes, () => {
      const site: Site = { address: (operand) => at(moving[operand - FROM]), count: left, values: [] };
      site.values[plan.terms.findIndex((term) => term.kind === 'core')] = k.move(at(place, scores));
      const score = k.move(expression.value(site, plan.score));
      if (keys) {
        const [from, to] = [FROM, TO].map((operand) => expression.load(site, operand));
        const seen = k.select(k.binary('igt', from, keys), -Infinity, score);
        k.move(k.select(k.binary('igt', to, keys), seen, -Infinity), score);
        k.binary('iadd', keys, k.splat(lanes), keys);
      }
      k.when(left, 'lt', lanes, () => k.move(k.select(lanesFrom(k, left), -Infinity, score), score));
      k.store(at(place, scores), score, whole);
      // `fmax` ignores a NaN score here. It still reaches the result, through the sum of the exponentials.
      k.binary('fmax', score, largest, largest);
      advance(k, [place, ...moving], [scoreStride, ...scaleAll(plan.keys.strides.slice(FROM), lanes)]);
    });
    acrossLanes(k, 'fmax', largest);
    return plan.zeroes === 'masked' ? k.binary('and', largest, k.binary('fne', largest, -Infinity)) : largest;
  };

  // Until `weighScores`, a query's factor holds its largest score. A padding query gets 0, as all its products are.
  for (let query = 0; query < plan.rows; query++) k.store(at(item.workspace, factors + 64 * query), 0, whole);
  repeat(k, item.queries, () => {
    k.store(at(factor, factors), findScores(), whole);
    advance(k, [row, factor, ...starts], [4 * lanes, 64, ...plan.queries.strides.slice(FROM)]);
  });
}

/** Turns the scores into weights, in place, and each query's factor into the reciprocal of their sum. */
function weighScores(k: KernelBuilder, plan: AttentionPlan, { workspace, keys }: Item): void {
  const { lanes } = k.machine;
  const { factors, scores, scoreStride } = workspaceLayout(plan, lanes);
  const whole = { count: lanes, bytes: 4, stride: 4 };
  const together = range(
    [4, 3, 2, 1].find((count) => plan.rows % count === 0 && count <= k.machine.registers / 5) ?? 1,
  );
  const [row, factor] = [k.set(workspace), k.set(workspace)];
  repeat(k, plan.rows / together.length, () => {
    const [sums, place] = [together.map(() => k.move(0)), k.set(row)];
    countDown(k, k.set(keys), 1, lanes, () => {
      k.interleave(together, (i) => {
        const score = at(place, scores + 4 * lanes * i);
        const exponent = k.binary('fsub', score, at(factor, factors + 64 * i));
        const power = expOfModerate(k, k.binary('fmax', LEAST_EXPONENT, exponent));
        const weight = k.select(k.binary('flt', exponent, LEAST_EXPONENT), 0, power);
        k.store(score, weight, whole);
        k.binary('fadd', sums[i], weight, sums[i]);
      });
      advance(k, [place], [scoreStride]);
    });
    k.interleave(together, (i) => {
      acrossLanes(k, 'fadd', sums[i]);
      // The largest score's weight is 1, so only a query whose keys are all masked sums to less.
      k.store(at(factor, factors + 64 * i), k.binary('fdiv', 1, k.binary('fmax', 1, sums[i])), whole);
    });
    advance(k, [row, factor], [4 * lanes, 64], together.length);
  });
}

export function emitAttentionKernel(k: KernelBuilder, plan: AttentionPlan): void {
  const { batch, rows } = plan;
  const pointers = plan.operands.map((_, operand) => k.argument(operand));
  const [thread, ...position] = locateItem(k, [plan.threads, ...attentionGrid(plan)]);
  const workspace = pointers[WORKSPACES];
  seek(k, [workspace], [workspaceBytes(plan, k.machine.lanes)], thread);
  batch.forEach(({ strides }, axis) => seek(k, pointers, strides, position[axis]));
  seek(k, pointers, scaleAll(plan.queries.strides, rows), position[batch.length]);
  const queries = stripLength(k, position[batch.length], rows, plan.queries.size);

  const [firstKey, keys] = plan.isBounded
    ? findKeys(k, plan, { pointers, workspace, queries })
    : [undefined, k.set(plan.keys.size)];
  if (firstKey) seek(k, pointers, plan.keys.strides, firstKey);
  const item: Item = { pointers, workspace, queries, keys };
  copyQueries(k, plan, item);
  (rows === 1 ? multiplyKeys : multiplyPackedKeys)(k, plan, item);
  scoreKeys(k, plan, item, firstKey);
  weighScores(k, plan, item);
  mixValues(k, plan, item);
}
