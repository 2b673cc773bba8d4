import type { Value } from '@heddle/xnn-fusion';
import type { KernelCase, CaseInput } from './case.js';
import {
  beatsOnnxruntime,
  matchesXnnpack,
  noRepacking,
  oneKernel,
  reachesPeak,
  tenthOfScratch,
  withinBaseline,
} from './goals.js';
import type { OnnxNode } from './onnx-model.js';

const node = (op: string, inputs: string, outputs = 'y0', attributes: OnnxNode['attributes'] = {}): OnnxNode => ({
  op,
  inputs: inputs ? inputs.split(' ') : [],
  outputs: outputs.split(' '),
  attributes,
});

const weights = (...shape: number[]): CaseInput => ({ shape, constant: true });
const image = (size: number, channels: number): CaseInput => ({
  shape: [1, size, size, channels],
  onnxOrder: [0, 3, 1, 2],
});
const filter = (size: number, depth: number, outputs: number): CaseInput => ({
  ...weights(size, size, depth, outputs),
  onnxOrder: [3, 2, 0, 1],
});

const product = (n: number, constant: boolean): KernelCase => ({
  name: `dot ${n} ${constant ? 'constant' : 'run-time'}`,
  operands: [{ shape: [n, n] }, { shape: [n, n], constant }],
  flops: 2 * n ** 3,
  build: (g, a, b) => g.dot(a, b),
  onnx: [node('MatMul', 'x0 x1')],
  xnnpack: constant ? (xnn, a, b) => xnn.fullyConnected(a, b) : undefined,
  goals: [beatsOnnxruntime(1), ...(n >= 256 ? [reachesPeak(0.85)] : [])],
  wasmGoals: [beatsOnnxruntime(1.4)],
});

/** Padded so that only the stride shrinks the image. Without `outputs` it is depthwise. */
function convolution(window: number, stride: number, size: number, channels: number, outputs?: number): KernelCase {
  const groups = outputs ? 1 : channels;
  const pad = window >> 1;
  const both = [pad, pad] as const;
  const options = { groups, strides: [stride, stride], padding: [both, both] } as const;
  const kind = `${outputs ? 'conv' : 'depthwise'} ${window}x${window}${stride > 1 ? `/${stride}` : ''}`;
  const count = outputs ?? channels;
  return {
    name: `${kind} ${size}x${size}x${channels}${outputs ? ` to ${outputs}` : ''}`,
    operands: [image(size, channels), filter(window, channels / groups, count), weights(count)],
    flops: 2 * ((size / stride) * window) ** 2 * (channels / groups) * count,
    build: (g, x, w, bias) => g.add(g.convolution(x, w, options), bias),
    onnx: [node('Conv', 'x0 x1 x2', 'y0', { group: groups, strides: options.strides, pads: [...both, ...both] })],
    xnnpack: (xnn, x, w, bias) => xnn.convolution(x, w, { ...options, bias }),
    goals: [beatsOnnxruntime(1), matchesXnnpack],
  };
}

const resNet50 = [
  convolution(3, 1, 56, 64, 64),
  convolution(3, 2, 56, 128, 128),
  convolution(3, 1, 14, 256, 256),
  convolution(3, 1, 7, 512, 512),
  convolution(1, 1, 56, 64, 256),
  convolution(1, 1, 14, 1024, 256),
];

const mobileNetV2 = [
  convolution(3, 2, 224, 3, 32),
  convolution(1, 1, 112, 16, 96),
  convolution(1, 1, 56, 144, 24),
  convolution(3, 2, 112, 96),
  convolution(3, 1, 56, 144),
  convolution(3, 1, 14, 576),
];

/** Each step takes the last one's result and the input, so that no two of them fold into one. */
const STEPS = ['mul', 'add', 'mul', 'sub', 'mul', 'add', 'mul', 'sub'] as const;
const CHAIN_LENGTH = 2 ** 22;

const chain: KernelCase = {
  name: 'chain of 8 on 4M',
  operands: [{ shape: [CHAIN_LENGTH] }],
  build: (g, x) => STEPS.reduce((y: Value, step) => g[step](y, x), x),
  onnx: STEPS.map((step, i) =>
    node(step[0].toUpperCase() + step.slice(1), `${i ? `t${i}` : 'x0'} x0`, i < STEPS.length - 1 ? `t${i + 1}` : 'y0'),
  ),
  baseline: { kind: 'copy', bytes: 4 * CHAIN_LENGTH },
  goals: [oneKernel, withinBaseline(1.5, 'a copy')],
};

const ROW_BYTES = 4 * 100_000 * 384;

const search: KernelCase = {
  name: 'top 10 of 100000x384',
  operands: [{ shape: [100_000, 384] }, { shape: [384] }],
  build(g, rows, query) {
    const { values, indices } = g.topK(g.dot(rows, query), 10);
    return [values, indices];
  },
  onnx: [
    node('Flatten', 'x1', 'query', { axis: 0 }),
    node('Gemm', 'query x0', 'row', { transB: 1 }),
    node('Squeeze', 'row', 'scores'),
    node('Constant', '', 'k', { value_ints: [10] }),
    node('TopK', 'scores k', 'y0 indices'),
    node('Cast', 'indices', 'y1', { to: 6 }),
  ],
  baseline: { kind: 'read', bytes: ROW_BYTES },
  goals: [noRepacking(ROW_BYTES), withinBaseline(1.3, 'a read')],
};

/** At BERT-base's sizes, for 256 tokens. */
const rowOperations: KernelCase[] = [
  {
    name: 'softmax 3072x256',
    operands: [{ shape: [3072, 256] }],
    build: (g, x) => g.softmax(x),
    onnx: [node('Softmax', 'x0')],
    xnnpack: (xnn, x) => xnn.softmax(x),
    goals: [beatsOnnxruntime(1)],
  },
  {
    name: 'layer norm 256x768',
    operands: [{ shape: [256, 768] }, weights(768), weights(768)],
    build: (g, x, scale, bias) => g.layerNorm(x, { scale, bias }),
    onnx: [node('LayerNormalization', 'x0 x1 x2')],
    goals: [beatsOnnxruntime(1)],
  },
  {
    name: 'gelu 256x3072',
    operands: [{ shape: [256, 3072] }],
    build: (g, x) => g.gelu(x),
    onnx: [node('Gelu', 'x0')],
    goals: [beatsOnnxruntime(1)],
  },
];

const tiny: KernelCase = {
  name: 'tiny layer 1x16x16',
  operands: [{ shape: [1, 16] }, weights(16, 16), weights(16)],
  build: (g, x, w, bias) => g.relu(g.add(g.dot(x, w), bias)),
  onnx: [node('Gemm', 'x0 x1 x2', 'sums'), node('Relu', 'sums')],
  xnnpack: (xnn, x, w, bias) => xnn.fullyConnected(x, w, { bias, min: 0 }),
  goals: [beatsOnnxruntime(5)],
};

const slinky: KernelCase = {
  name: 'slinky three 3x3 512x512x32',
  operands: [image(512, 32), filter(3, 32, 32), filter(3, 32, 32), filter(3, 32, 32)],
  flops: 3 * 2 * (512 * 3 * 32) ** 2,
  build: (g, x, ...filters) => filters.reduce((y, w) => g.convolution(y, w, { padding: 'same' }), x),
  onnx: [
    ['x0 x1', 'first'],
    ['first x2', 'second'],
    ['second x3', 'y0'],
  ].map(([inputs, output]) => node('Conv', inputs, output, { pads: [1, 1, 1, 1] })),
  baseline: { kind: 'unfused' },
  goals: [tenthOfScratch, withinBaseline(1, 'without useSlinky')],
};

export const kernelCases: readonly KernelCase[] = [
  ...[64, 256, 512, 1024, 2048].flatMap((n) => [product(n, true), product(n, false)]),
  ...resNet50,
  ...mobileNetV2,
  chain,
  search,
  ...rowOperations,
  tiny,
  slinky,
];

export function caseNamed(name: string): KernelCase {
  const found = kernelCases.find((each) => each.name === name);
  if (!found) throw new Error(`There is no kernel case "${name}".`);
  return found;
}
