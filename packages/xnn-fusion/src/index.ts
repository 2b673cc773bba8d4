export type { GeluOptions, LayerNormOptions } from './builder/activations.js';
export type { AttentionOptions } from './builder/attention.js';
export type { AlignRegionsOptions, SuppressOptions } from './builder/detection.js';
export { dim } from './builder/dim.js';
export type { Dim, Dims, Size } from './graph/dim.js';
export type { OneHotOptions, ScatterOptions } from './builder/indexing.js';
export type { LoopOptions, LoopResult, Trip } from './builder/loop.js';
export type { ConvolutionOptions, DotOptions, TransposedConvolutionOptions } from './builder/contractions.js';
export type { PadOptions } from './builder/movement.js';
export type { Operand } from './builder/operands.js';
export type { AveragePoolOptions, PoolOptions } from './builder/pooling.js';
export type { DequantizeOptions, UnpackOptions } from './builder/quantization.js';
export type { Axes, ReduceOptions, TopKOptions } from './builder/reductions.js';
export type { ResizeOptions } from './builder/resize.js';
export type { ScanOptions } from './builder/scans.js';
export type { SortOptions } from './builder/sort.js';
export type { Forest } from './builder/trees.js';
export type { WindowOptions } from './builder/window.js';
export { CacheFolder, type CacheOptions } from './cache/folder.js';
export type { Explanation, KernelReport } from './compile/explain.js';
export type { Lender } from './compile/lent-constant.js';
export { fuse, type Fused } from './fuse/fuse.js';
export type { FuseOptions } from './fuse/fuse-options.js';
export type {
  Built,
  HostInput,
  Input,
  Inputs,
  NamedValues,
  Result,
  Results,
  RunInput,
  RunOptions,
  RunSyncOptions,
} from './fuse/fuse-types.js';
export type { Subgraph } from './fuse/fusion.js';
export type { FusionOptions } from './fuse/fusion-options.js';
export type { Elements, HostData } from './graph/host-data.js';
export type { Value } from './graph/node.js';
export type { FileRange } from './graph/ops.js';
export { measureFmaPeak } from './peak.js';
export {
  fuseResident,
  type ResidentBuilder,
  type ResidentFunction,
  type ResidentInput,
  type ResidentOptions,
} from './resident/fuse-resident.js';
export { Resident } from './resident/resident.js';
export { type Keep, scope } from './tensors/scope.js';
export { availableTargets, selectTarget, type TargetChoice, type TargetName } from './targets/targets.js';
export { type Constant, constant, loadConstant, type Tensor, tensor } from './tensors/tensor.js';
export { ConvolutionThunk, type ConvolutionThunkSpec } from './thunks/convolution-thunk.js';
export { DotThunk, type DotThunkSpec } from './thunks/dot-thunk.js';
export { ThunkExecutor } from './thunks/executor.js';
export type { FusionThunkSpec, FusionThunkSpecWithResults, ThunkOperand } from './thunks/fusion-spec.js';
export { type FusionKind, FusionThunk } from './thunks/fusion-thunk.js';
export type { BufferSlice, BufferUse, ExecuteParams, Thunk, ThunkInfo } from './thunks/thunk.js';
export { trimHeap } from './tensors/trim.js';
