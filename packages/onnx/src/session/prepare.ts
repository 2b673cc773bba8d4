// Takes an open model to the stages that a session runs, without the cache on disk.
import { inTurns } from '@heddle/types';
import type { CacheFolder } from '@heddle/xnn-fusion';
import type { Graph, OutputPort, Port } from '../graph/graph.js';
import type { Dataflow } from '../graph/nodes.js';
import { type Partition, partitionGraph } from '../graph/partition.js';
import { type ExtendedSessionOptions, overrideDimensions } from './arguments.js';
import { loadGraph, type OpenModel } from './open-model.js';

export interface Prepared {
  readonly flow: Omit<Dataflow, 'inputs' | 'outputs'> & {
    readonly inputs: readonly Port[];
    readonly outputs: readonly OutputPort[];
  };
  readonly partition: Partition;
  /** Where its programs are kept on disk, if they are. */
  readonly folder?: CacheFolder;
}

export function* prepareGraph(graph: Graph, options: ExtendedSessionOptions): Generator<void, Prepared> {
  const flow = { ...graph, inputs: graph.inputs.map((port) => overrideDimensions(port, options)) };
  return { flow, partition: yield* partitionGraph(flow) };
}

export const prepare = async (model: OpenModel, options: ExtendedSessionOptions): Promise<Prepared> =>
  inTurns(prepareGraph(await loadGraph(model), options));
