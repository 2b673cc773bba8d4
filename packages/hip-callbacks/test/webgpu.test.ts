import { createRequire } from 'node:module';
import { recordActivity } from '@heddle/hip-callbacks';
import { traceDevice, webgpuDomain } from '@heddle/hip-callbacks/webgpu';
import { deviceStat } from '@heddle/mem-stats';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { refusal, runScript } from './helpers.js';
import { describeWith } from './hip-helpers.js';

const loadDawn = () => createRequire(import.meta.url)('webgpu');

describeWith("Dawn's null device", loadDawn, () => {
  const { create, globals } = loadDawn();
  const { GPUBufferUsage: BUFFER, GPUTextureUsage: TEXTURE, GPUMapMode } = globals;
  const gpu = create(['backend=null']);
  const stat = deviceStat('Allocated', 0);
  let device;

  async function newDevice() {
    const adapter = await gpu.requestAdapter();
    const wanted = /^(texture-compression-(bc|etc2|astc)|depth32float-stencil8|texture-formats-tier1)$/;
    return adapter.requestDevice({ requiredFeatures: [...adapter.features].filter((name) => wanted.test(name)) });
  }
  beforeEach(async () => void (device = traceDevice(await newDevice(), { stat })));
  afterEach(() => device.destroy());

  async function isValid(body) {
    device.pushErrorScope('validation');
    body();
    return (await device.popErrorScope()) === null;
  }

  async function measure(descriptor) {
    let bytes;
    const valid = await isValid(() => {
      const texture = device.createTexture({ format: 'rgba8unorm', usage: TEXTURE.TEXTURE_BINDING, ...descriptor });
      bytes = stat.current;
      texture.destroy();
    });
    expect(stat.current).toBe(0);
    return { valid, bytes };
  }

  test('a buffer counts until it or its device is destroyed, and is taken off once', async () => {
    const other = traceDevice(await newDevice(), { stat });
    const kept = other.createBuffer({ size: 4, usage: BUFFER.STORAGE });
    const [a, b] = [1000, 24].map((size) => device.createBuffer({ size, usage: BUFFER.STORAGE }));
    expect(stat.current).toBe(1028);
    a.destroy();
    a.destroy();
    expect(stat.current).toBe(28);
    device.destroy();
    expect(stat.current).toBe(4);
    b.destroy();
    device.createBuffer({ size: 64, usage: BUFFER.STORAGE });
    await device.lost;
    expect(stat.current).toBe(kept.size);
    other.destroy();
    expect(stat.current).toBe(0);
  });

  test('a device that is lost stops counting', async () => {
    const buffer = device.createBuffer({ size: 64, usage: BUFFER.STORAGE });
    expect(stat.current).toBe(buffer.size);
    globals.GPUDevice.prototype.destroy.call(device);
    await device.lost;
    expect(stat.current).toBe(0);
  });

  test('what is collected stops counting, unless a view or a bind group still uses it', () => {
    expect(runScript('webgpu-collection.js', { flags: ['--expose-gc'] })).toEqual([1320, 320, 0, 0]);
  });

  test('the memory of a Worker stops counting when it exits', () => {
    expect(runScript('webgpu-thread-exit.js')).toEqual([512, 0]);
  });

  test.each([
    [{ size: [100], dimension: '1d' }, 400],
    [{ size: [8, 2], mipLevelCount: 4 }, 4 * (16 + 4 + 2 + 1)],
    [{ size: { width: 4, height: 4, depthOrArrayLayers: 6 }, mipLevelCount: 2 }, 4 * 6 * (16 + 4)],
    [{ size: [4, 4, 8], dimension: '3d', mipLevelCount: 4 }, 4 * (128 + 16 + 2 + 1)],
    [{ size: [4, 4], sampleCount: 4, usage: TEXTURE.RENDER_ATTACHMENT }, 256],
    [{ size: [12, 8], format: 'bc1-rgba-unorm', mipLevelCount: 4 }, 8 * (6 + 2 + 1 + 1)],
    [{ size: [20, 10], format: 'astc-10x5-unorm', mipLevelCount: 2 }, 16 * (4 + 1)],
    [{ size: [4, 4], format: 'depth24plus-stencil8' }, 64],
    [{ size: [4, 4], format: 'depth32float-stencil8' }, 80],
  ])('the texture %j counts %i bytes', async (descriptor, bytes) => {
    expect(await measure(descriptor)).toEqual({ valid: true, bytes });
  });

  test.each(
    `r8unorm r16float rg8sint rg16uint r32float rg32float rgba8unorm-srgb bgra8unorm rgba16float rgba32uint rgb9e5ufloat
    rgb10a2unorm rg11b10ufloat stencil8 depth16unorm bc1-rgba-unorm bc2-rgba-unorm bc3-rgba-unorm bc4-r-snorm bc5-rg-unorm
    bc6h-rgb-float bc7-rgba-unorm etc2-rgb8unorm etc2-rgb8a1unorm etc2-rgba8unorm eac-r11unorm eac-rg11snorm
    astc-4x4-unorm astc-8x6-unorm astc-12x10-unorm-srgb`.split(/\s+/),
  )('a row of %s counts as many bytes as Dawn needs to fill it', async (format) => {
    const size = [24, Number(/x(\d+)/.exec(format)?.[1] ?? (format.match(/^(bc|etc2|eac)/) ? 4 : 1))];
    const texture = device.createTexture({ size, format, usage: TEXTURE.COPY_DST });
    const fill = (bytes) => isValid(() => device.queue.writeTexture({ texture }, new Uint8Array(bytes), {}, size));
    expect([await fill(stat.current), await fill(stat.current - 1)]).toEqual([true, false]);
  });

  test('what the device cannot hold is not counted, and its error still reaches the user', async () => {
    for (const descriptor of [{ size: [2 ** 20, 4] }, { size: [0, 4] }, { size: [4, 4], mipLevelCount: 4e9 }]) {
      expect(await measure(descriptor)).toEqual({ valid: false, bytes: 0 });
    }
    expect(await isValid(() => device.createBuffer({ size: 2 ** 50, usage: BUFFER.STORAGE }))).toBe(false);
    expect(() => device.createTexture({ size: [4], format: 'unheard-of', usage: TEXTURE.COPY_DST })).toThrow();
    expect(stat.current).toBe(0);
  });

  test('a compute job is recorded from upload to read-back, and stays valid', async () => {
    const recording = recordActivity({ domain: 'webgpu' });
    const buffer = device.createBuffer({ label: 'io', size: 16, usage: BUFFER.COPY_DST | BUFFER.MAP_READ });
    const valid = await isValid(() => {
      device.queue.writeBuffer(buffer, 0, Float32Array.of(1, 2, 3), 1);
      const module = device.createShaderModule({ code: '@compute @workgroup_size(1) fn main() {}' });
      const pipeline = device.createComputePipeline({ label: 'noop', layout: 'auto', compute: { module } });
      const encoder = device.createCommandEncoder();
      const pass = encoder.beginComputePass({ label: 'step' });
      pass.setPipeline(pipeline);
      pass.dispatchWorkgroups(4, 2);
      pass.end();
      device.queue.submit([encoder.finish()]);
    });
    await buffer.mapAsync(GPUMapMode.READ);
    expect([valid, buffer.getMappedRange().byteLength]).toEqual([true, 16]);
    const records = recording.stop().records.filter(({ op }) => !op.endsWith('ErrorScope'));
    expect(records).toMatchObject([
      { op: 'device.createBuffer', label: 'io', attributes: { bytes: 16 } },
      { op: 'queue.writeBuffer', label: 'io', attributes: { bytes: 8 } },
      { op: 'device.createShaderModule' },
      { op: 'device.createComputePipeline', label: 'noop' },
      { op: 'device.createCommandEncoder' },
      { op: 'commandEncoder.beginComputePass', label: 'step' },
      { op: 'computePass.setPipeline', label: 'noop' },
      { op: 'computePass.dispatchWorkgroups', label: 'step', attributes: { x: 4, y: 2, z: 1 } },
      { op: 'computePass.end' },
      { op: 'commandEncoder.finish' },
      { op: 'queue.submit', async: false },
      { op: 'buffer.mapAsync', label: 'io', async: true },
      { op: 'buffer.getMappedRange' },
    ]);
  });

  test('render passes and bundles are traced', async () => {
    const view = device
      .createTexture({ size: [4, 4], format: 'r8unorm', usage: TEXTURE.RENDER_ATTACHMENT })
      .createView();
    const recording = recordActivity({
      domain: 'webgpu',
      ops: ['renderBundleEncoder.finish', 'renderPass.executeBundles'],
    });
    const valid = await isValid(() => {
      const encoder = device.createCommandEncoder();
      const pass = encoder.beginRenderPass({ colorAttachments: [{ view, loadOp: 'clear', storeOp: 'store' }] });
      pass.executeBundles([device.createRenderBundleEncoder({ colorFormats: ['r8unorm'] }).finish()]);
      pass.end();
      encoder.finish();
    });
    expect([valid, recording.stop().records.length]).toEqual([true, 2]);
  });

  test('callbacks see the real objects, and other devices are left alone', async () => {
    const plain = await newDevice();
    const seen = [];
    webgpuDomain.setCallback('device.createBuffer', ({ result }) => seen.push(result));
    plain.createBuffer({ size: 4, usage: BUFFER.STORAGE });
    const buffer = device.createBuffer({ size: 8, usage: BUFFER.STORAGE });
    webgpuDomain.setCallback('device.createBuffer', null);
    expect(seen.map((result) => result === buffer)).toEqual([false, true]);
    expect(buffer).toBeInstanceOf(globals.GPUBuffer);
    expect(stat.current).toBe(8);
    plain.destroy();
  });

  test('bad arguments and a second tracing are refused', () => {
    expect(() => traceDevice(Promise.resolve(device))).toThrow(refusal(/takes a GPUDevice/));
    expect(() => traceDevice(device, { stat: deviceStat })).toThrow(refusal(/stat option/));
    expect(() => traceDevice(device)).toThrow(refusal(/traced already/, 'FAILED_PRECONDITION'));
  });
});
