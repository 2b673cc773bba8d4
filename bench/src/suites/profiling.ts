import path from 'node:path';
import { InferenceSession, Tensor } from '@heddle/onnx';
import { span, startProfile } from '@heddle/profiler';
import { batched, type Comparison, comparisonSuite, expectEqual } from '../harness/comparisons.js';
import type { Suite } from '../harness/suite.js';
import { testData } from '../harness/test-data.js';
import { type Contender, repeating } from '../harness/timing.js';
import { picture } from './model-cases.js';

const BATCH = 10_000;
let calls = 0;
const body = (): number => ++calls;

function spans(count: number): void {
  for (let i = 0; i < count; i++) span('step', body);
}

/** A measure from a mark to a second one, or else to the moment of the call. */
function measures(count: number, end?: string): void {
  for (let i = 0; i < count; i++) {
    performance.mark('start');
    body();
    if (end) performance.mark(end);
    performance.measure('step', 'start', end);
  }
  performance.clearMarks();
  performance.clearMeasures();
}

/**
 * A contender that is timed while a profile is open. It checks that the profile recorded all `expected()` new events.
 */
function profiled(contender: Contender, kind: { domain: string; op: string }, expected: () => number): Contender {
  return {
    async turn(ms) {
      using profile = startProfile({ limit: Infinity });
      const before = expected();
      const time = await contender.turn(ms);
      const heard = profile.stop().totals(kind);
      expectEqual(
        `The number of ${kind.op} events`,
        heard.reduce((sum, { count }) => sum + count, 0),
        expected() - before,
      );
      return time;
    },
  };
}

const marks = (count: number): void => measures(count);
const recorded = (): Contender => profiled(batched(BATCH, spans), { domain: 'span', op: 'level-1' }, () => calls);

const beside = 'a mark and a measure';
const spanCases: Comparison[] = [
  {
    name: 'a span, no profile open',
    beside,
    prepare: () => ({ ours: batched(BATCH, spans), theirs: batched(BATCH, marks) }),
  },
  {
    name: 'a span, recorded',
    beside,
    atMost: 0.5,
    prepare: () => ({ ours: recorded(), theirs: batched(BATCH, marks) }),
  },
  {
    name: 'a span, recorded',
    beside: 'two marks and a measure',
    atMost: 0.5,
    prepare: () => ({ ours: recorded(), theirs: batched(BATCH, (count) => measures(count, 'end')) }),
  },
  {
    name: 'a span, with its share of stop()',
    beside,
    prepare: () => ({
      ours: batched(BATCH, (count) => {
        const profile = startProfile();
        spans(count);
        expectEqual('The number of spans', profile.stop().events.length, count);
      }),
      theirs: batched(BATCH, marks),
    }),
  },
];

const modelCase = (threads: number): Comparison => ({
  name: `mobilenet-v2, profiled, ${threads} thread(s)`,
  beside: 'no profile',
  atMost: 1.03,
  async prepare() {
    const model = path.join(process.env.HEDDLE_TEST_DATA as string, 'models', 'mobilenet-v2', 'model.onnx');
    const session = await InferenceSession.create(model, { intraOpNumThreads: threads });
    const [{ data, shape }] = picture();
    const feeds = { [session.inputNames[0]]: new Tensor('float32', data as Float32Array, shape) };
    let runs = 0;
    const running = repeating(() => (runs++, session.run(feeds)));
    return {
      ours: profiled(running, { domain: 'onnx', op: 'run' }, () => runs),
      theirs: running,
      finish: () => session.release(),
    };
  },
});

const all = comparisonSuite('profiler', 'a span beside performance.mark and measure, and a model with a profile open', [
  ...spanCases,
  ...[1, 2].map(modelCase),
]);

export const profiling: Suite = {
  ...all,
  run(names, options) {
    const withoutModels = names.filter((name) => spanCases.some((each) => each.name === name));
    return all.run(withoutModels.length < names.length && testData() ? names : withoutModels, options);
  },
};
