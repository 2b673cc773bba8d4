import { beginSpan, span, startProfile } from '@heddle/profiler';
import { exportSpans, observeMetrics } from '@heddle/profiler/opentelemetry';
import * as api from '@opentelemetry/api';
import { expect, test, vi } from 'vitest';

test.each([
  ['startProfile()', 'levels', (options) => startProfile(options).stop()],
  ['A span', 'meta', (options) => span('step', () => {}, options)],
  ['A span', 'attributes', (options) => beginSpan('step', options)],
  ['exportSpans()', 'domain', (options) => exportSpans(api, options).stop()],
  ['The export of metrics', 'pool', (options) => observeMetrics(api.metrics.getMeter('test'), options).stop()],
])('%s warns once of the unknown option %s', async (owner, name, use) => {
  using warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  using _ = startProfile();
  await use({ [name]: 1 });
  await use({ [name]: 1 });
  expect(warn.mock.calls).toEqual([
    [expect.stringContaining(`${owner} has no option "${name}"`), { code: 'HEDDLE_UNKNOWN_OPTION' }],
  ]);
});
