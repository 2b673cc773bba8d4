export { traceDevice, type TraceDeviceOptions } from './device.js';
export { webgpuDomain, type WebGpuOp } from './ops.js';
