import { lstatSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { span, startProfile } from '@heddle/profiler';
import { describe, expect, test } from 'vitest';
import { writeWhole } from '../dist/trace/write-file.js';
import { jobs, refusal, scratchFolder, startWorker, written } from './helpers.js';

const threadNames = (phase) =>
  new Map(phase('M').flatMap(({ name, tid, args }) => (name === 'thread_name' ? [[tid, args.name]] : [])));

describe('the trace', () => {
  test('has a named track for each thread, on one clock', async () => {
    const [a, b] = [startWorker('a'), startWorker('b')];
    using profile = startProfile();
    await b.ask('span', 'first');
    span('second', () => {});
    await a.ask('run', { label: 'third', detail: 'Conv_0, Relu_1', attributes: [64] });
    await b.ask('run');
    const phase = await written(profile.stop());
    const names = threadNames(phase);
    const slices = phase('X').sort((x, y) => x.ts - y.ts);
    expect([...names.values()]).toEqual(['main', 'a', 'b']);
    expect(slices.map(({ name, tid }) => `${name} on ${names.get(tid)}`)).toEqual([
      'first on b',
      'second on main',
      'third on a',
      'jobs.run on b',
    ]);
    expect(slices[2]).toMatchObject({ cat: 'jobs.run', args: { flops: 64, detail: 'Conv_0, Relu_1' } });
  });

  test.each([false, true])('has an arrow from a submission (async: %s) to each execution', async (async) => {
    const workers = [startWorker('a'), startWorker('b')];
    using profile = startProfile();
    const submission = jobs.scope('submit', { async });
    const answers = workers.map((worker) => worker.ask('run', { causeId: submission.correlationId }));
    submission.end();
    await Promise.all(answers);
    await workers[0].ask('run', { label: 'cause is not in the trace', causeId: 2 ** 40 });
    const phase = await written(profile.stop());
    const names = threadNames(phase);
    const where = ({ tid, ts }) => `${phase('X').find((x) => x.tid === tid && x.ts === ts).name} on ${names.get(tid)}`;
    const arrows = phase('s').map((start) => [where(start), where(phase('f').find(({ id }) => id === start.id))]);
    expect(arrows.sort()).toEqual(['a', 'b'].map((name) => ['jobs.submit on main', `jobs.run on ${name}`]));
  });

  test('moves what does not nest off the thread, and loses none of it', async () => {
    using profile = startProfile();
    await Promise.all([span('one', () => setImmediate()), span('two', () => setImmediate())]);
    const [early, late] = [jobs.scope('run', { label: 'early' }), jobs.scope('run', { label: 'late' })];
    span('inner', () => {});
    early.end();
    span('last', () => {});
    late.end();
    const phase = await written(profile.stop());
    expect(phase('X').map(({ name }) => name)).toEqual(['early', 'inner', 'last']);
    expect(phase('b').map(({ name }) => name)).toEqual(['one', 'two', 'late']);
  });

  test('keeps names as text, whatever they hold', async () => {
    const odd = '"}],\\ \\ud800 \n\t\0\u2028</script> é 😀 __proto__ $&';
    using profile = startProfile();
    await startWorker(odd).ask('run', { label: odd, detail: odd });
    span('half \ud83d\\\udc00', () => {}, { metadata: { [odd]: odd } });
    const phase = await written(profile.stop());
    expect([...threadNames(phase).values()]).toEqual(['main', odd]);
    expect(phase('X')).toMatchObject([
      { name: odd, args: { detail: odd } },
      { name: 'half \ufffd\\\ufffd', args: { metadata: { [odd]: odd } } },
    ]);
  });

  test('of an idle process is valid', async () => {
    expect((await written(startProfile().stop()))('X')).toEqual([]);
  });
});

describe('the file', () => {
  test('is written as it is made, and the old one stays until it is whole', async () => {
    const folder = scratchFolder();
    const file = path.join(folder, 'trace.json');
    writeFileSync(file, 'old');
    let midway;
    function* pieces() {
      for (let i = 0; i < 1000; i++) yield 'x'.repeat(1000);
      midway = readdirSync(folder).map((name) => lstatSync(path.join(folder, name)).size);
      throw new Error('interrupted');
    }
    await expect(writeWhole(file, pieces())).rejects.toEqual(refusal(/trace\.json: interrupted/, 'UNAVAILABLE'));
    expect(Math.max(...midway)).toBeGreaterThan(500_000);
    expect([readdirSync(folder), readFileSync(file, 'utf8')]).toEqual([['trace.json'], 'old']);
  });

  test('may be given as a URL, have an odd name, and be a link', async () => {
    const folder = scratchFolder();
    const [target, link] = [path.join(folder, 'my tracé.json'), path.join(folder, 'link é.json')];
    writeFileSync(target, 'old');
    symlinkSync(target, link);
    await startProfile().stop().writeJson(pathToFileURL(link));
    expect(lstatSync(link).isSymbolicLink()).toBe(true);
    expect(JSON.parse(readFileSync(target, 'utf8'))).toHaveProperty('traceEvents');
  });

  test('that cannot be written gives an error with the path and the cause', async () => {
    const folder = scratchFolder();
    const trace = startProfile().stop();
    const missing = path.join(folder, 'absent', 'trace.json');
    await expect(trace.writeJson(missing)).rejects.toEqual(refusal(/absent.*folder does not exist/, 'NOT_FOUND'));
    await expect(trace.writeJson(folder)).rejects.toEqual(refusal(/is a folder/));
    await expect(trace.writeJson()).rejects.toEqual(refusal(/must be a path/));
    expect(readdirSync(folder)).toEqual([]);
  });
});
