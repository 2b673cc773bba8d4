import { type CallInfo, defineDomain, type Domain } from '../index.js';

const DEBUG = ['pushDebugGroup', 'popDebugGroup', 'insertDebugMarker'] as const;
const BINDING = ['setPipeline', 'setBindGroup', 'setImmediates', ...DEBUG] as const;
const DRAWING = [
  'setIndexBuffer',
  'setVertexBuffer',
  'draw',
  'drawIndexed',
  'drawIndirect',
  'drawIndexedIndirect',
] as const;

/** The traced methods of each kind of object. Those that an implementation lacks are passed over. */
export const METHODS = {
  device: [
    'destroy',
    'createBuffer',
    'createTexture',
    'createSampler',
    'importExternalTexture',
    'createBindGroupLayout',
    'createPipelineLayout',
    'createBindGroup',
    'createShaderModule',
    'createComputePipeline',
    'createRenderPipeline',
    'createComputePipelineAsync',
    'createRenderPipelineAsync',
    'createCommandEncoder',
    'createRenderBundleEncoder',
    'createQuerySet',
    'pushErrorScope',
    'popErrorScope',
  ],
  queue: ['submit', 'onSubmittedWorkDone', 'writeBuffer', 'writeTexture', 'copyExternalImageToTexture'],
  buffer: ['mapAsync', 'getMappedRange', 'unmap', 'destroy'],
  texture: ['createView', 'destroy'],
  commandEncoder: [
    'beginRenderPass',
    'beginComputePass',
    'copyBufferToBuffer',
    'copyBufferToTexture',
    'copyTextureToBuffer',
    'copyTextureToTexture',
    'clearBuffer',
    'resolveQuerySet',
    'finish',
    ...DEBUG,
  ],
  computePass: ['dispatchWorkgroups', 'dispatchWorkgroupsIndirect', 'end', ...BINDING],
  renderPass: [
    'setViewport',
    'setScissorRect',
    'setBlendConstant',
    'setStencilReference',
    'beginOcclusionQuery',
    'endOcclusionQuery',
    'executeBundles',
    'end',
    ...DRAWING,
    ...BINDING,
  ],
  renderBundleEncoder: ['finish', ...DRAWING, ...BINDING],
} as const;

export type Kind = keyof typeof METHODS;

/** A kind of object and one of its methods, such as `queue.submit`. */
export type WebGpuOp = { [K in Kind]: `${K}.${(typeof METHODS)[K][number]}` }[Kind];

/** The ops whose results are traced in turn. */
export const MAKES: Partial<Record<WebGpuOp, Kind>> = {
  'device.createBuffer': 'buffer',
  'device.createTexture': 'texture',
  'device.createCommandEncoder': 'commandEncoder',
  'device.createRenderBundleEncoder': 'renderBundleEncoder',
  'commandEncoder.beginComputePass': 'computePass',
  'commandEncoder.beginRenderPass': 'renderPass',
};

interface Attributes {
  readonly names: readonly string[];
  values(...args: never[]): number[];
}

const ATTRIBUTES: Partial<Record<WebGpuOp, Attributes>> = {
  'device.createBuffer': { names: ['bytes'], values: (descriptor?: { size: number }) => [descriptor?.size ?? NaN] },
  'queue.writeBuffer': { names: ['bytes'], values: writtenBytes },
  'computePass.dispatchWorkgroups': { names: ['x', 'y', 'z'], values: (x: number, y = 1, z = 1) => [x, y, z] },
};

type Data = { byteLength: number; BYTES_PER_ELEMENT?: number };

/** The offset and size are in elements for a typed array, and otherwise in bytes. */
function writtenBytes(...args: [buffer: unknown, at: number, data?: Data, offset?: number, size?: number]): number[] {
  const [, , data, offset = 0, size] = args;
  const unit = data?.BYTES_PER_ELEMENT ?? 1;
  return [size === undefined ? (data?.byteLength ?? NaN) - offset * unit : size * unit];
}

function labelOf(value: unknown): string | undefined {
  const label = (value as { label?: unknown } | null | undefined)?.label;
  return typeof label === 'string' && label !== '' ? label : undefined;
}

/** A call is labelled after its first argument, such as a descriptor or a pipeline, or else after its receiver. */
export function describer(op: WebGpuOp): (this: unknown, ...args: unknown[]) => CallInfo {
  const attributes = ATTRIBUTES[op];
  return function (...args) {
    return { label: labelOf(args[0]) ?? labelOf(this), attributes: attributes?.values(...(args as never[])) };
  };
}

/** The domain `webgpu`, which every traced device reports to. */
export const webgpuDomain: Domain<WebGpuOp> = defineDomain(
  'webgpu',
  Object.entries(METHODS).flatMap(([kind, methods]) => methods.map((method) => `${kind}.${method}` as WebGpuOp)),
  { attributes: Object.fromEntries(Object.entries(ATTRIBUTES).map(([op, { names }]) => [op, names])) },
);
