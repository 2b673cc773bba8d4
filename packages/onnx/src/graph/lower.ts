// Lowers a segment: calls each node's operator, which writes it with xnn-fusion's graph builder `g`.
import { type DataType, drain, type TensorData } from '@heddle/types';
import type { Subgraph, Value } from '@heddle/xnn-fusion';
import { isFloat, isHalf } from '../element-types.js';
import { within } from '../errors.js';
import { wideName, WideValues } from './half-floats.js';
import { type Body, type Dataflow, describeNode, type ResolvedNode } from './nodes.js';
import type { Segment } from './partition.js';
import { ShapeMemo } from './shape-memo.js';

const NODES_PER_YIELD = 8;

/**
 * If `x` is arithmetic on tensors' sizes, returns its result as symbolic sizes, and otherwise `x`. Without this, each
 * reader of a long chain of shape operators would evaluate the whole chain again.
 */
function folded(g: Subgraph, x: Value): Value {
  const sizes = g.isConstant(x) ? undefined : g.evaluateSizes(x);
  return sizes?.every((size) => typeof size !== 'number' || Number.isSafeInteger(size))
    ? g.sizes(sizes, x.shape, x.dtype)
    : x;
}

/** Whether a segment's results have an extra entry after this output: its float32 form, for a later segment. */
export const hasWideForm = ({ carried }: Segment, name: string, dtype: DataType): boolean =>
  isHalf(dtype) && carried.has(name);

/**
 * Writes a segment with the builder, and returns its outputs. It yields often, for time slicing.
 * @param values The segment's inputs and pinned values, by name. The values that it computes are added.
 */
export function* lowerSegment(
  g: Subgraph,
  segment: Segment,
  { initializers, outputs: declared }: Dataflow,
  values: Map<string, Value>,
): Generator<void, Value[]> {
  const wide = new WideValues(g);
  for (const [name, value] of values) {
    if (values.has(wideName(name))) wide.set(value, values.get(wideName(name)) as Value);
  }
  const memo = new ShapeMemo();
  function valueOf(name: string): Value {
    const value = values.get(name);
    const weight = value ? undefined : initializers.get(name);
    return (weight ? memo.know(weight.value(g)) : value) as Value;
  }

  function* lowerBody({ inputs, outputs, nodes }: Body, given: readonly Value[] = []): Generator<void, Value[]> {
    inputs.forEach(({ name }, i) => values.set(name, given[i]));
    yield* lowerNodes(nodes);
    return outputs.map(({ name }) => valueOf(name));
  }

  function* lowerControl(node: ResolvedNode, inputs: readonly Value[]): Generator<void, readonly Value[]> {
    const { form, bodies } = node;
    if (form.control?.choose) return yield* lowerBody(bodies[form.control.choose(g.evaluate(inputs[0]) as TensorData)]);
    return form.control?.repeat?.(g, inputs, node, (given) => drain(lowerBody(bodies[0], given))) as Value[];
  }

  const lowerPlain = ({ form, attributes, outputs }: ResolvedNode, inputs: readonly Value[]): readonly Value[] =>
    wide.lower(form, inputs, (given) => {
      const lowered = form.lower(g, given, attributes, outputs.length);
      return Array.isArray(lowered) ? lowered : [lowered as Value];
    });

  /** Folds the arithmetic on sizes among a node's results, and names them after the node for profiles. */
  const finish = ({ name, outputs }: ResolvedNode, lowered: readonly Value[]): Value[] =>
    lowered.map((x, i) => {
      if (!outputs[i]) return x;
      if (isHalf(x.dtype)) g.name(wide.of(x), name);
      return g.name(folded(g, x), name);
    });

  function* lowerNodes(nodes: readonly ResolvedNode[]): Generator<void, void> {
    for (let at = 0; at < nodes.length; at++) {
      const node = nodes[at];
      const { form, outputs } = node;
      try {
        const inputs = node.inputs.map(valueOf);
        const key = memo.keyOf(node, inputs);
        let results = key === undefined ? undefined : memo.get(key);
        if (!results) {
          const isControl = form.control?.choose || form.control?.repeat;
          results = finish(node, isControl ? yield* lowerControl(node, inputs) : lowerPlain(node, inputs));
          if (key !== undefined) memo.set(key, results);
        }
        // A pinned value is in `values` already. It is kept, even if this node computes it again beside another output.
        for (let i = 0; i < outputs.length; i++)
          if (outputs[i] && !values.has(outputs[i])) values.set(outputs[i], results[i]);
      } catch (error) {
        throw within(describeNode(node), error);
      }
      if (at % NODES_PER_YIELD === 0) yield;
    }
  }

  yield* lowerNodes(segment.nodes);
  const types = new Map(declared.map(({ name, dtype }) => [name, dtype]));
  return segment.outputs.flatMap((name) => {
    const [value, dtype] = [valueOf(name), types.get(name)];
    // Where an operator mixes float types, runtimes differ on which its result has. The model's declaration decides.
    const isMixed =
      dtype && dtype !== value.dtype && [dtype, value.dtype].some(isHalf) && [dtype, value.dtype].every(isFloat);
    const result = isMixed ? g.convert(wide.of(value), dtype) : value;
    return hasWideForm(segment, name, result.dtype) ? [result, wide.of(value)] : [result];
  });
}
