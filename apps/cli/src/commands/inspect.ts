import {
  describeModel,
  explainModel,
  type ModelDescription,
  type PortDescription,
  type Stage,
} from '@heddle/onnx/tools';
import { HeddleError } from '@heddle/types';
import { selectTarget } from '@heddle/xnn-fusion';
import { nodesOf } from '../costs.js';
import { messageOf, reworded } from '../errors.js';
import { type Feeds, makeFeeds, showFeeds, tryFeeds } from '../feeds/feeds.js';
import { userPath } from '../files.js';
import { type ModelFlags, sessionOptions } from '../flags.js';
import { showBytes, showCount, showNodes, showNumber, showShape } from '../print/figures.js';
import type { Result } from '../print/result.js';
import { facts, section, table, wrapList } from '../print/table.js';

const showPorts = (ports: readonly PortDescription[]): string[] =>
  table(ports.map(({ name, type, shape }) => [name, type, shape ? showShape(shape) : '']));

function showDescription(
  file: string,
  { inputs, outputs, opsets, operators, unsupported }: ModelDescription,
): string[] {
  const nodes = operators.reduce((sum, { count }) => sum + count, 0);
  return [
    ...facts([
      ['Model', file],
      [
        'Opsets',
        Object.entries(opsets)
          .map((opset) => opset.join(' '))
          .join(', '),
      ],
    ]),
    ...section('Inputs', showPorts(inputs)),
    ...section('Outputs', showPorts(outputs)),
    ...section(
      `Operators (${showCount(nodes, 'node')})`,
      wrapList(operators.map(({ name, count }) => `${name} ${count}`)),
    ),
    ...section(
      'Unsupported',
      (unsupported.length > 0 ? unsupported : ['nothing']).map((line) => `  ${line}`),
    ),
  ];
}

/**
 * A model's totals. Every stage's weights are held at once, so they add up. Scratch is reused, so the largest counts.
 */
function addUp(stages: readonly Stage[]) {
  const compiled = stages.filter((stage) => stage.kind === 'compiled');
  const kernels = compiled.flatMap((stage) => stage.kernels);
  return {
    kernelCount: kernels.length,
    flops: kernels.reduce((sum, { flops }) => sum + flops, 0),
    weightBytes: compiled.reduce((sum, { weightBytes }) => sum + weightBytes, 0),
    scratchBytes: Math.max(0, ...compiled.map(({ scratchBytes }) => scratchBytes)),
  };
}

const showMemory = ({ weightBytes, scratchBytes }: { weightBytes: number; scratchBytes: number }): string =>
  `${showBytes(weightBytes)} of packed weights, ${showBytes(scratchBytes)} of scratch`;

const showMflop = (flops: number): string => (flops / 1e6).toFixed(2);

function showStage(stage: Stage, i: number, stages: readonly Stage[]): string[] {
  if (stage.kind === 'interpreted') return section(`Stage ${i + 1}: ${stage.node}, in JavaScript`, []);
  const rows = stage.kernels.map(({ name, origins, flops, bytes }) => [
    showMflop(flops),
    showBytes(bytes),
    name,
    showNodes(nodesOf([origins])),
  ]);
  return section(
    stages.length > 1 ? `Stage ${i + 1}: ${showMemory(stage)}` : 'Fused kernels',
    table(rows.length > 0 ? [['MFLOP', 'traffic', 'kernel', 'ONNX nodes'], ...rows] : [], 2),
  );
}

function showPlan(target: string, feeds: Feeds, stages: readonly Stage[]): string[] {
  const totals = addUp(stages);
  const summary = facts([
    ...showFeeds(feeds),
    ['Work', `${showCount(totals.kernelCount, 'kernel')}, ${showNumber(totals.flops / 1e6, 4)} MFLOP`],
    ['Memory', showMemory(totals)],
  ]);
  return [
    ...section(
      `Plan for ${target}`,
      summary.map((line) => `  ${line}`),
    ),
    ...stages.flatMap(showStage),
  ];
}

export async function inspect(model: string, flags: ModelFlags): Promise<Result> {
  const file = userPath(model);
  const target = selectTarget(flags.target);
  const description = await describeModel(file);
  const json = { model: file, ...description, plan: null };
  const lines = showDescription(file, description);
  if (description.unsupported.length > 0) {
    const message = `The model cannot run. It needs ${showCount(description.unsupported.length, 'unsupported feature')}.`;
    return { json, lines, failure: new HeddleError('UNIMPLEMENTED', message) };
  }

  const feeds = await makeFeeds(description.inputs, flags, flags.seed ?? 0);
  try {
    const stages = await tryFeeds(feeds, () => explainModel(file, feeds.tensors, sessionOptions(flags)));
    const plan = { target, inputs: feeds.inputs, note: feeds.assumption, ...addUp(stages), stages };
    return { json: { ...json, plan }, lines: [...lines, ...showPlan(target.name, feeds, stages)] };
  } catch (error) {
    const failure = reworded(error, `No plan was made: ${messageOf(error)}`);
    // Free sizes were guessed to be 1. A model that refuses that guess is not at fault, so this is a note and not a
    // failure.
    if (feeds.assumption && failure.code === 'INVALID_ARGUMENT')
      return { json: { ...json, note: failure.message }, lines: [...lines, '', failure.message] };
    return { json, lines, failure };
  }
}
