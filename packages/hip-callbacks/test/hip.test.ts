import { recordActivity } from '@heddle/hip-callbacks';
import { HipError, loadHip } from '@heddle/hip-callbacks/hip';
import { deviceStat } from '@heddle/mem-stats';
import koffi from 'koffi';
import { expect, test } from 'vitest';
import { refusal } from './helpers.js';
import { describeWith, thrownBy } from './hip-helpers.js';

// On a machine that has a GPU, this hides it.
process.env.HIP_VISIBLE_DEVICES = '-1';

test('with no HIP installed, the error says so and what was tried', () => {
  const library = '/nonexistent/libamdhip64.so';
  expect(() => loadHip({ library })).toThrow(
    refusal(/No HIP runtime is installed.*nonexistent.*Install/, 'UNAVAILABLE'),
  );
});

test('bad options are refused by name', () => {
  expect(() => loadHip('libamdhip64.so')).toThrow(refusal(/options/));
  expect(() => loadHip({ library: '' })).toThrow(refusal(/library/));
  expect(() => loadHip({ deviceStat: deviceStat('Allocated', 0) })).toThrow(refusal(/deviceStat/));
});

const library = 'libamdhip64.so.5';

describeWith(
  'the real HIP runtime (libamdhip64-5), with no GPU',
  () => koffi.load(library),
  () => {
    test('it is found without a path, and the version calls succeed', () => {
      const hip = loadHip();
      expect(hip.runtimeGetVersion()).toBeGreaterThanOrEqual(50_000_000);
      expect(hip.driverGetVersion()).toBeGreaterThanOrEqual(50_000_000);
    });

    test('a library that is not HIP is told apart from a missing one', () => {
      expect(() => loadHip({ library: 'libm.so.6' })).toThrow(refusal(/has no hipApiName/, 'UNAVAILABLE'));
    });

    test('failures carry the status of the runtime, and count no memory', () => {
      const hip = loadHip({ library, deviceStat });
      const error = thrownBy(hip.getDeviceCount);
      expect(error).toBeInstanceOf(HipError);
      expect(error).toMatchObject({ status: 100, statusName: 'hipErrorNoDevice', code: 'UNAVAILABLE' });
      expect(thrownBy(() => hip.malloc(4096))).toMatchObject({ status: 101, statusName: 'hipErrorInvalidDevice' });
      expect(deviceStat('Allocated', 0).peak).toBe(0);
    });

    test('calls are recorded in domain 3, under the ids and names of the runtime', () => {
      const hip = loadHip({ library });
      const calls = {
        hipGetDeviceCount: () => hip.getDeviceCount(),
        hipGetDevice: () => hip.getDevice(),
        hipSetDevice: () => hip.setDevice(0),
        hipDeviceGetName: () => hip.deviceGetName(0),
        hipDeviceSynchronize: () => hip.deviceSynchronize(),
        hipMemGetInfo: () => hip.memGetInfo(),
        hipMalloc: () => hip.malloc(16),
        hipFree: () => hip.free(0n),
        hipMemcpy: () => hip.memcpy(0n, new Uint8Array(4)),
        hipMemcpyWithStream: () => hip.memcpyWithStream(0n, new Uint8Array(4), 4, 0n),
        hipMemcpyAsync: () => hip.memcpyAsync(0n, 0n, 4, 0n),
        hipMemset: () => hip.memset(0n, 0, 4),
        hipMemsetAsync: () => hip.memsetAsync(0n, 0, 4, 0n),
        hipStreamCreate: () => hip.streamCreate(),
        hipStreamDestroy: () => hip.streamDestroy(0n),
        hipStreamSynchronize: () => hip.streamSynchronize(0n),
        hipModuleLoad: () => hip.moduleLoad('missing.co'),
        hipModuleLoadData: () => hip.moduleLoadData(new Uint8Array(64)),
        hipModuleUnload: () => hip.moduleUnload(0n),
        hipModuleGetFunction: () => hip.moduleGetFunction(0n, 'kernel'),
        hipModuleLaunchKernel: () => hip.moduleLaunchKernel(0n, { grid: 1, block: 1 }),
      };
      const recording = recordActivity({ domain: 'hip' });
      for (const call of Object.values(calls)) expect(call).toThrow(HipError);
      const { records } = recording.stop();
      const apiName = koffi.load(library).func('const char *hipApiName(uint32_t)');
      expect(records.map(({ op }) => op)).toEqual(Object.keys(calls));
      for (const record of records)
        expect(record).toMatchObject({ domainId: 3, op: apiName(record.opId), failed: true });
    });

    test('a callback set by id hears both ends of a failed call', () => {
      const hip = loadHip({ library });
      const seen = [];
      hip.domain.setCallback(108, ({ op, phase, args, error }) => seen.push([op, phase, args, error?.status]));
      thrownBy(() => hip.malloc(64));
      hip.domain.setCallback(108, null);
      expect(seen).toEqual([
        ['hipMalloc', 0, [64], undefined],
        ['hipMalloc', 1, [64], 101],
      ]);
    });
  },
);
