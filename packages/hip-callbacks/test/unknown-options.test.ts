import { defineDomain, recordActivity, traceObject } from '@heddle/hip-callbacks';
import { loadHip } from '@heddle/hip-callbacks/hip';
import { traceDevice } from '@heddle/hip-callbacks/webgpu';
import { expect, test, vi } from 'vitest';
import { freshDomain } from './helpers.js';

test.each([
  ['defineDomain()', 'opids', (options) => defineDomain('options', ['run'], options)],
  ['recordActivity()', 'domains', (options) => recordActivity(options).stop()],
  ['traceObject()', 'callbacks', (options) => traceObject({ run() {} }, 'options-object', options)],
  ["A traced call's info", 'name', (info) => freshDomain().scope('run', info).end()],
  ["A traced call's info", 'lable', (info) => freshDomain().wrap('run', Date.now, () => info)()],
  ['report()', 'start', (info) => freshDomain().report('run', { begin: 0, ...info })],
  ['loadHip()', 'path', (options) => expect(() => loadHip({ ...options, library: 5 })).toThrow()],
  ['traceDevice()', 'stats', (options) => expect(() => traceDevice({}, options)).toThrow()],
])('%s warns once of the unknown option %s', (owner, name, use) => {
  using warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  using _ = recordActivity();
  use({ [name]: 1 });
  use({ [name]: 1 });
  expect(warn.mock.calls).toEqual([
    [expect.stringContaining(`${owner} has no option "${name}"`), { code: 'HEDDLE_UNKNOWN_OPTION' }],
  ]);
});
