// Runs a model of one node here and in onnxruntime-node.
import { InferenceSession } from '@heddle/onnx';
import { availableTargets } from '@heddle/xnn-fusion';
import { runOracle } from './oracle.js';
import { model, node, stored } from './writer.js';

/**
 * The model and its feeds. An input or an output type that is `undefined` is left out of the node.
 * @param firstStored Inputs from this one on are weights.
 */
export function oneNode(
  [op, opset, inputs, attributes = {}, types = [inputs[0].type]],
  firstStored = Infinity,
  domains = {},
) {
  const names = inputs.map((tensor, i) => (tensor ? `x${i}` : ''));
  const results = types.map((type, i) => (type ? `y${i}` : ''));
  const given = (wanted) => inputs.flatMap((tensor, i) => (tensor && wanted(i) ? [[names[i], tensor]] : []));
  const feeds = Object.fromEntries(given((i) => i < firstStored));
  const bytes = model({
    opset,
    domains: { 'com.microsoft': 1, ...domains },
    nodes: [node(op, names, results, attributes)],
    inputs: feeds,
    initializers: given((i) => i >= firstStored).map(([name, tensor]) => stored(name, tensor)),
    outputs: Object.fromEntries(types.flatMap((type, i) => (type ? [[results[i], { type }]] : []))),
  });
  return [bytes, feeds];
}

export async function run(bytes, feeds, options = {}) {
  await using session = await InferenceSession.create(bytes, options);
  return await session.run(feeds);
}

/** Calls `check(actual, expected, what)` for every output on every target. */
export async function compare([bytes, feeds], check) {
  const [expected] = await runOracle(bytes, feeds);
  for (const target of availableTargets()) {
    const actual = await run(bytes, feeds, { target });
    for (const name of Object.keys(expected)) check(actual[name], expected[name], `${name} on ${target}`);
  }
}
