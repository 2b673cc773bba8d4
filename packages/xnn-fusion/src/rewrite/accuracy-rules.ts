// Rules that add a little work where a rounding error would otherwise be amplified.
import { productOf, times } from '../graph/dim.js';
import { is, isMap, type Node } from '../graph/node.js';
import { map, reduce } from '../graph/primitives.js';
import { foldConstant, isLiteral } from '../interpreter/evaluate.js';
import { type Rule, rule } from './pass.js';
import { Demand } from './precision.js';

/** Whether `node` is a mean: a sum, divided by the number of its terms. */
export function isMean(node: Node): boolean {
  const [sum, count] = node.inputs;
  if (!isMap(node, 'div') || !is(sum, 'reduce') || sum.op.fn !== 'sum' || count.dims.length > 0) return false;
  const divisor = is(count, 'sizes') ? count.op.values[0] : isLiteral(count) ? Number(foldConstant(count)[0]) : 0;
  return times(divisor, productOf(sum.dims)) === productOf(sum.inputs[0].dims);
}

export const accuracyRules: readonly Rule[] = [
  // x - mean(x) -> x - (mean(x) + mean(x - mean(x)))
  // The sum of 768 times 3.3 is rounded, so their mean is not quite 3.3. A normalisation would scale that error up to 1.
  rule('correct the mean', ['map'], (node, context) => {
    const [x, mean] = node.inputs;
    if (node.op.fn !== 'sub' || node.dtype !== 'f32' || !isMean(mean)) return undefined;
    const [sum, count] = mean.inputs as [Node<'reduce'>, Node];
    if (sum.inputs[0] !== x) return undefined;
    // The correction can move the last bit of a mean that was rounded correctly. Only a variance is worth that.
    if (context.isDemanded(Demand.exact) && !context.isDemanded(Demand.squared)) return undefined;
    const error = map('div', [reduce('sum', node, sum.op.axes), count]);
    // An infinite mean has an error of NaN, which `finite` turns into 0.
    return map('sub', [x, map('add', [mean, map('finite', [error])])]);
  }),
];
