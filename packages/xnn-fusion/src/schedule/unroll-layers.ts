// Writes the steps of a rolled loop out for each layer. They share their plans and their scratch, and differ in their
// weights, parameters and results.
import { instancesOf, type Layers } from '../graph/layers.js';
import type { Buffer, Step, View } from './steps.js';

function bufferIn(buffer: Buffer, { externals }: Layers, layer: number): Buffer {
  if (buffer.kind === 'weights' && buffer.node.layerTrip)
    return { kind: 'weights', node: instancesOf(buffer.node)[layer] };
  const index = buffer.kind === 'external' ? externals.get(buffer.index)?.[layer] : undefined;
  return index === undefined ? buffer : { kind: 'external', index };
}

function stepIn(step: Step, layers: Layers, layer: number): Step {
  const viewIn = (view: View): View => {
    const buffer = bufferIn(view.buffer, layers, layer);
    const { dtype, dims, offset, strides } = view;
    return buffer === view.buffer ? view : { buffer, dtype, dims, offset, strides };
  };
  const { work, operands, nodes, flops, cycles } = step;
  return {
    work:
      work.kind === 'chain' ? { ...work, kernels: work.kernels.map((kernel) => stepIn(kernel, layers, layer)) } : work,
    operands: operands.map(viewIn),
    nodes,
    flops,
    cycles,
    rename: (origin) => layers.origins.get(origin)?.[layer] ?? origin,
  };
}

/**
 * Replaces the loop with a copy of its steps for each layer. A graph that has loops of its own is never rolled, so
 * there is one.
 */
export function* unrollLayers(steps: readonly Step[], layers: Layers): Generator<void, Step[]> {
  const [start, end] = ['loop', 'repeat'].map((kind) => steps.findIndex(({ work }) => work.kind === kind));
  const unrolled = steps.slice(0, start);
  for (let layer = 0; layer < layers.count; layer++) {
    for (const step of steps.slice(start + 1, end)) unrolled.push(stepIn(step, layers, layer));
    yield;
  }
  return [...unrolled, ...steps.slice(end + 1)];
}
