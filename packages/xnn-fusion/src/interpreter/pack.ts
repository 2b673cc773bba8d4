import type { TensorData } from '@heddle/types';
import type { OpOf } from '../graph/node.js';
import { densify, forEachRun, type Strided } from './strided.js';

/** Rows that are filled together, column by column, and stay in the first-level cache meanwhile. */
const BLOCK_ROWS = 64;

function copyColumn(
  to: Float32Array,
  at: number,
  panel: number,
  from: Float32Array,
  source: number,
  step: number,
  rows: number,
  factor: number,
): void {
  for (const end = at + rows * panel; at < end; at += panel, source += step) to[at] = from[source] * factor;
}

/**
 * Every weight of a model goes through here before its first run, so it is one pass, with no array in between.
 * It yields after each panel.
 */
export function* packPanels(
  { batchRank }: OpOf<'pack'>,
  [matrix, scales]: readonly Strided[],
  out: TensorData,
): Generator<void, void> {
  const [panels, depth, panel] = out.shape.slice(-3);
  const rank = matrix.shape.length;
  const [columns, columnStep] = [matrix.shape[rank - 1], matrix.strides[rank - 1]];
  const [from, to] = [matrix.data, out.data] as Float32Array[];
  const factors = scales ? (densify(scales) as Float32Array) : Float32Array.of(1);

  /** Each run of the depth is its first element, its step and its length. */
  const runs: number[] = [];
  forEachRun(
    matrix.shape.slice(batchRank, -1),
    [{ offset: 0, strides: matrix.strides.slice(batchRank, -1) }],
    ([start], [step], length) => {
      for (let row = 0; row < length; row += BLOCK_ROWS)
        runs.push(start + row * step, step, Math.min(BLOCK_ROWS, length - row));
    },
  );

  let at = 0;
  const packPanel = (offset: number, first: number): void => {
    const width = Math.min(panel, columns - first);
    if (width < panel) to.fill(0, at, at + depth * panel);
    for (let run = 0; run < runs.length; at += runs[run + 2] * panel, run += 3) {
      for (let i = 0; i < width; i++) {
        const source = offset + runs[run] + (first + i) * columnStep;
        copyColumn(
          to,
          at + i,
          panel,
          from,
          source,
          runs[run + 1],
          runs[run + 2],
          factors[(first + i) % factors.length],
        );
      }
    }
  };
  const offsets: number[] = [];
  forEachRun(matrix.shape.slice(0, batchRank), [matrix], ([start], [step], count) => {
    for (let i = 0; i < count; i++) offsets.push(start + i * step);
  });
  for (const offset of offsets) for (let p = 0; p < panels; p++) yield packPanel(offset, p * panel);
}
