import { showDuration, showRatio, showShare } from '../../harness/table.js';
import type { Goal } from './case.js';

const showBytes = (bytes: number): string => `${(bytes / 2 ** 20).toFixed(1)} MiB`;

export const beatsOnnxruntime =
  (ratio: number): Goal =>
  ({ ms, onnxMs }) =>
    onnxMs === undefined ? undefined : { text: `${ratio}x onnxruntime`, met: onnxMs / ms >= ratio };

export const matchesXnnpack: Goal = ({ ms, xnnpackMs }) =>
  xnnpackMs === undefined ? undefined : { text: '1x XNNPACK', met: ms <= xnnpackMs };

export const reachesPeak =
  (least: number): Goal =>
  ({ share = 0 }) => ({ text: `${showShare(least)} of peak`, met: share >= least });

export const withinBaseline =
  (most: number, what: string): Goal =>
  ({ ms, baselineMs = NaN }) => ({
    text: `within ${most}x ${what} (${showRatio(ms / baselineMs)}x ${showDuration(baselineMs)})`,
    met: ms <= most * baselineMs,
  });

export const oneKernel: Goal = ({ footprint }) => ({
  text: `one kernel (${footprint.kernels})`,
  met: footprint.kernels === 1,
});

/**
 * The goal that no operand is repacked. A repacked one would show as about its own size in packed weights or scratch.
 */
export const noRepacking =
  (operandBytes: number): Goal =>
  ({ footprint }) => {
    const bytes = footprint.weightBytes + footprint.scratchBytes;
    return { text: `no repacking (${showBytes(bytes)} held)`, met: bytes < operandBytes / 100 };
  };

export const tenthOfScratch: Goal = ({ footprint, baselineFootprint }) =>
  baselineFootprint && {
    text: `a tenth of the scratch (${showBytes(footprint.scratchBytes)} of ${showBytes(baselineFootprint.scratchBytes)})`,
    met: footprint.scratchBytes <= baselineFootprint.scratchBytes / 10,
  };
