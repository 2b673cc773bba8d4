import path from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { coldAndWarm, engine, MS, session, staged } from './engine.js';
import { scratchFolder } from './helpers.js';

/** Adds a run with one kernel that fills it. */
function runOf(at, model, kernel, from, to, info) {
  at(engine, 'kernel', kernel, from, to, { causeId: at(engine, 'run', model, from, to, info) });
}

const costs = (trace) => trace.kernels().map(({ label, ns, calls }) => [label, ns / MS, calls]);

describe('trace.kernels()', () => {
  test('gives one warm run, with its interpreted steps', () => {
    expect(coldAndWarm().kernels()).toMatchObject([
      { domain: 'session', op: 'interpreted', label: 'sort', ns: 2 * MS, calls: 1, share: 2 / 3.5 },
      { label: 'exp', ns: MS, calls: 2 },
      { label: 'dot', ns: MS / 2, calls: 1, flops: 1e6, bytes: 1e3 },
    ]);
  });

  test('takes every run of a model that has no warm one, and measures each model by its own runs', () => {
    const trace = staged((at) => {
      at(engine, 'compile', 'once', 0, 1);
      runOf(at, 'once', 'a', 0, 4);
      for (const from of [5, 6, 7]) runOf(at, 'often', 'b', from, from + 1);
    });
    expect(costs(trace)).toEqual([
      ['a', 4, 1],
      ['b', 1, 1],
    ]);
    expect(trace.findings().join()).toContain('`a`: 4.00 ms in a run of `once`, 80.0%');
  });

  test("gives a kernel that models share each model's own time in the finding", () => {
    const trace = staged((at) => {
      for (const from of [0, 2]) runOf(at, 'small', 'dot', from, from + 2);
      runOf(at, 'large', 'dot', 4, 9);
      runOf(at, 'other', 'exp', 9, 10);
    });
    expect(trace.findings()).toContain(
      "The slowest kernel is `dot`: 5.00 ms in a run of `large` and 2.00 ms in a run of `small`, 87.5% of the kernels' time.",
    );
  });

  test('keeps apart runs that overlap, and counts the time of each', () => {
    const trace = staged((at) => {
      at(engine, 'compile', 'net', 0, 1);
      const cold = at(engine, 'run', 'net', 0, 10);
      at(engine, 'kernel', 'dot', 4, 5, { causeId: cold });
      runOf(at, 'net', 'dot', 3, 6);
      runOf(at, 'net', 'dot', 4, 7);
    });
    expect(costs(trace)).toEqual([['dot', 3, 1]]);
  });

  test('takes the run that follows a compile as cold, unless the compile was part of the run before', () => {
    const trace = staged((at) => {
      at(engine, 'compile', 'net', 0, 1);
      runOf(at, 'net', 'dot', 2, 9);
      runOf(at, 'net', 'dot', 10, 11);
      runOf(at, 'net', 'dot', 12, 16);
      at(engine, 'compile', 'net', 13, 14);
      runOf(at, 'net', 'dot', 17, 20);
    });
    expect(costs(trace)).toEqual([['dot', 2, 1]]);
  });

  test('takes the first run after a load as cold, and the runs of another API as none', () => {
    const trace = staged((at) => {
      at(session, 'load', 'net', 0, 1);
      at(session, 'run', 'SELECT 1', 0, 20);
      runOf(at, 'net', 'dot', 2, 9);
      runOf(at, 'net', 'dot', 10, 11);
    });
    expect(costs(trace)).toEqual([['dot', 1, 1]]);
    expect(trace.findings().join()).not.toContain('SELECT');
  });
});

describe('trace.findings()', () => {
  test('divides the time, and names the slowest kernel', () => {
    expect(coldAndWarm().findings()).toEqual([
      expect.stringMatching(
        /^Of .*s, loading took 1.00 ms \(.*%\), compiling 2.00 ms \(.*%\), starting workers 500 µs \(.*%\), kernels 16.0 ms \(.*%\) and the rest .*%\)\.$/,
      ),
      'A warm run of `net` took 3.75 ms, the median of 2, and 93.3% of their time was in kernels. The first run took 11.5 ms.',
      "The slowest kernel is `sort`: 2.00 ms a run, 57.1% of the kernels' time. 1 interpreted step took 57.1% of it.",
    ]);
  });

  test('gives each moment to the innermost work', () => {
    const trace = staged((at) => {
      at(engine, 'compile', 'net', 0, 10);
      at(session, 'load', 'weights', 1, 8);
      at(engine, 'compile', 'a kernel', 2, 6);
      runOf(at, 'net', 'dot', 12, 13);
    });
    expect(trace.findings()[0]).toMatch(/loading took 3.00 ms .*, compiling 7.00 ms .*, kernels 1.00 ms /);
  });

  test('counts the compiles, and says why they were needed', () => {
    const trace = staged((at) => {
      for (let i = 0; i < 200; i++) {
        at(engine, 'compile', 'decoder', i / 10, i / 10 + 0.05, { detail: i > 0 ? '`past` changes' : undefined });
        runOf(at, 'decoder', 'dot', i / 10, (i + 1) / 10);
      }
    });
    expect(trace.findings()).toContain('`decoder` had 200 compiles for 200 runs, because `past` changes.');
  });

  test('tells of a fall to WebAssembly, with the reason that a run or a target event gives', () => {
    const expected = 'Kernels ran on WebAssembly, which is slower than native code: koffi is missing.';
    expect(coldAndWarm('wasm (koffi is missing)').findings()).toContain(expected);
    const trace = staged((at) => {
      at(engine, 'target', 'net', 0, 0, { detail: 'wasm (koffi is missing)' });
      runOf(at, 'net', 'dot', 1, 2, { detail: 'wasm' });
    });
    expect(trace.findings()).toContain(expected);
  });

  test('names the longest calls of a program without kernels', () => {
    const trace = staged((at) => {
      at(session, 'load', 'settings', 0, 1);
      for (const from of [0, 2]) at(engine, 'call', 'request', from, from + 6);
    });
    expect(trace.findings()).toEqual([
      expect.stringMatching(/^`request` was open the longest: 8.00 ms of .*s, in 2 calls of 6.00 ms on average\.$/),
    ]);
  });
});

test('an unknown option of totals() or writeHtml() warns once, by name', async () => {
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  const trace = coldAndWarm();
  for (let i = 0; i < 2; i++) {
    trace.totals({ label: 'dot' });
    await trace.writeHtml(path.join(scratchFolder(), 'report.html'), { name: 'net' });
  }
  expect(warn.mock.calls.map(([message]) => message)).toEqual([
    expect.stringContaining('trace.totals() has no option "label"'),
    expect.stringContaining('trace.writeHtml() has no option "name"'),
  ]);
});
