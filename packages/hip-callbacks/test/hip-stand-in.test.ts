import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { recordActivity } from '@heddle/hip-callbacks';
import { loadHip } from '@heddle/hip-callbacks/hip';
import { deviceStat } from '@heddle/mem-stats';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { refusal } from './helpers.js';
import { describeWith, thrownBy } from './hip-helpers.js';

describeWith(
  'the HIP binding, over a stand-in built with cc',
  () => execFileSync('cc', ['--version']),
  () => {
    let folder, hip;
    beforeAll(() => {
      folder = mkdtempSync(path.join(tmpdir(), 'heddle-hip-'));
      const library = path.join(folder, 'stand-in.so');
      const source = fileURLToPath(new URL('./fixtures/hip-stand-in.c', import.meta.url));
      execFileSync('cc', ['-shared', '-fPIC', '-o', library, source]);
      hip = loadHip({ library, deviceStat });
    });
    afterAll(() => rmSync(folder, { recursive: true }));

    test('devices can be listed and chosen', () => {
      expect([hip.runtimeGetVersion(), hip.driverGetVersion(), hip.getDeviceCount()]).toEqual([1, 2, 2]);
      expect(hip.deviceGetName(1)).toBe('Stand-in 1');
      expect(hip.memGetInfo()).toEqual({ free: 5 * 2 ** 30, total: 8 * 2 ** 30 });
      expect(thrownBy(() => hip.setDevice(2)).status).toBe(101);
      expect(() => hip.setDevice(2 ** 32)).toThrow(refusal(/A device/));
    });

    test('an allocation counts on its own device until it is freed, once', () => {
      const before = deviceStat('Allocated', 0).current;
      const held = () => [deviceStat('Allocated', 0).current - before, deviceStat('Allocated', 1).current];
      const first = hip.malloc(1000);
      hip.setDevice(1);
      expect(hip.getDevice()).toBe(1);
      const second = hip.malloc(24);
      hip.setDevice(0);
      expect(() => hip.malloc(2 ** 32 + 1)).toThrow(refusal(/hipErrorOutOfMemory/, 'RESOURCE_EXHAUSTED'));
      for (const size of [-1, 1.5, NaN, '8']) expect(() => hip.malloc(size)).toThrow(refusal(/size/));
      hip.free(hip.malloc(0));
      expect(held()).toEqual([1000, 24]);
      hip.free(second);
      expect(() => hip.free(second)).toThrow(refusal(/not a live allocation/));
      expect(held()).toEqual([1000, 0]);
      hip.free(first);
      expect(held()).toEqual([0, 0]);
    });

    test('copies go in the direction that their operands give, and stay inside views', () => {
      const [a, b] = [hip.malloc(8), hip.malloc(8)];
      const recording = recordActivity({ domain: 'hip' });
      hip.memcpy(a, Uint8Array.of(0, 1, 2, 3, 4, 5).subarray(1));
      hip.memset(b, 9, 8);
      hip.memcpy(b + 1n, a + 1n, 3);
      const host = new Uint8Array(new SharedArrayBuffer(7));
      hip.memcpy(new DataView(host.buffer, 1, 5), b);
      expect([...host]).toEqual([0, 9, 2, 3, 4, 9, 0]);
      expect(recording.stop().records.map(({ opId, label, attributes }) => [opId, label, attributes.bytes])).toEqual([
        [709, 'HostToDevice', 5],
        [712, undefined, 8],
        [709, 'DeviceToDevice', 3],
        [709, 'DeviceToHost', 5],
      ]);
      expect(() => hip.memcpy(host, a, 8)).toThrow(refusal(/destination holds 7 bytes/, 'OUT_OF_RANGE'));
      expect(() => hip.memcpy(a, host, 8)).toThrow(refusal(/source holds 7 bytes/, 'OUT_OF_RANGE'));
      expect(() => hip.memcpy(a, b)).toThrow(refusal(/size/));
      expect(() => hip.memcpy(a, [1], 1)).toThrow(refusal(/source/));
    });

    test('work goes to the given stream, and waiting for it leaves the thread free', async () => {
      const [a, b, stream] = [hip.malloc(4), hip.malloc(4), hip.streamCreate()];
      const finished = hip.streamFinished(stream);
      hip.memsetAsync(a, 7, 4, stream);
      await finished;
      hip.memcpyAsync(b, a, 3, stream);
      hip.streamSynchronize(stream);
      const host = new Uint8Array(4);
      hip.memcpyWithStream(host, b, 4, stream);
      expect([...host]).toEqual([7, 7, 7, 0]);
      expect(() => hip.memcpyAsync(host, b, 4, stream)).toThrow(refusal(/memcpyWithStream/));
      hip.streamDestroy(stream);
      await expect(hip.streamFinished(stream)).rejects.toMatchObject({ status: 400 });
      await expect(hip.streamFinished(0n)).rejects.toEqual(refusal(/streamCreate/));
    });

    test('a kernel gets its shape, and its arguments where the C compiler expects them', () => {
      const file = path.join(folder, 'echo.co');
      writeFileSync(file, 'echo');
      const module = hip.moduleLoad(file);
      const kernel = hip.moduleGetFunction(module, 'echo');
      const seen = new Float64Array(19);
      const out = hip.malloc(seen.byteLength);
      const args = [
        { i8: -1 },
        out,
        { u8: 255 },
        { i16: -3 },
        { f32: 0.5 },
        { u16: 65535 },
        { f64: 0.1 },
        { i32: -7 },
        { i64: -(2 ** 40) },
        { u32: 2 ** 32 - 1 },
        { bytes: Float32Array.of(1, 2, 3, 4), align: 16 },
        { u64: 2n ** 63n },
        { u32: 11 },
      ];
      const recording = recordActivity({ domain: 'hip' });
      hip.moduleLaunchKernel(kernel, { grid: [2, 3, 4], block: [5, 6], sharedBytes: 128, args });
      expect(recording.stop().records).toMatchObject([
        { label: 'echo', attributes: { blocks: 24, threads: 30, sharedBytes: 128 } },
      ]);
      hip.deviceSynchronize();
      hip.memcpy(seen, out);
      expect([...seen.subarray(0, 7)]).toEqual([2, 3, 4, 5, 6, 1, 128]);
      expect([...seen.subarray(7)]).toEqual([
        -1,
        255,
        -3,
        0.5,
        65535,
        0.1,
        -7,
        -(2 ** 40),
        2 ** 32 - 1,
        4,
        2 ** 63,
        11,
      ]);
      const stream = hip.streamCreate();
      hip.streamDestroy(stream);
      expect(thrownBy(() => hip.moduleLaunchKernel(kernel, { grid: 1, block: 1, args, stream })).status).toBe(400);
      hip.moduleUnload(module);
    });

    test('a module from memory does not depend on the bytes that were given', () => {
      const image = Buffer.from('echo\0');
      const module = hip.moduleLoadData(image);
      image.fill(0);
      expect(hip.moduleGetFunction(module, 'echo')).not.toBe(0n);
      expect(() => hip.moduleGetFunction(module, 'other')).toThrow(refusal(/hipModuleGetFunction/, 'NOT_FOUND'));
      expect(() => hip.moduleLoad(path.join(folder, 'missing'))).toThrow(refusal(/hipModuleLoad/, 'NOT_FOUND'));
    });

    test('an unknown launch option warns by name', () => {
      using warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
      expect(() => hip.moduleLaunchKernel(0n, { grid: 1, blocks: 1 })).toThrow(refusal(/block/));
      expect(warn).toHaveBeenCalledExactlyOnceWith(expect.stringContaining('no option "blocks"'), expect.anything());
    });

    test('a malformed launch never reaches the runtime', () => {
      const launch = (options) => () => hip.moduleLaunchKernel(0n, { grid: 1, block: 1, ...options });
      for (const grid of [0, [], [1, 1, 1, 1], 1.5, undefined]) expect(launch({ grid })).toThrow(refusal(/grid/));
      const bad = [5, null, -1n, new Float32Array(1), { i32: 2 ** 31 }, { u64: -1 }, { f32: '1' }, { int: 1 }];
      for (const argument of [...bad, { i8: 1, u8: 1 }, { bytes: new Uint8Array(3), align: 3 }]) {
        expect(launch({ args: [0n, argument] })).toThrow(refusal(/Kernel argument 1/));
      }
    });
  },
);
