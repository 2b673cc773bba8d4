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

export const oneKernel: Goal = ({ plan }) => ({ text: `one kernel (${plan.kernels})`, met: plan.kernels === 1 });

/** A repacked operand would take about its own size, in packed weights or in scratch. */
export const noRepacking =
  (operandBytes: number): Goal =>
  ({ plan }) => {
    const bytes = plan.weightBytes + plan.scratchBytes;
    return { text: `no repacking (${showBytes(bytes)} held)`, met: bytes < operandBytes / 100 };
  };

export const tenthOfScratch: Goal = ({ plan, baselinePlan }) =>
  baselinePlan && {
    text: `a tenth of the scratch (${showBytes(plan.scratchBytes)} of ${showBytes(baselinePlan.scratchBytes)})`,
    met: plan.scratchBytes <= baselinePlan.scratchBytes / 10,
  };
