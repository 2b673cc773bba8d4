// The sentences with which the report opens. Each rule reads general facts of the events, and says nothing if it finds
// nothing. A name in a sentence stands between backticks.
import type { Activity } from '@heddle/hip-callbacks';
import { groupBy, wallNsOf } from '../trace/activities.js';
import type { TraceData } from '../trace/data.js';
import { kernelsOf } from '../trace/kernels.js';
import { type Run, type Runs, typicalRuns } from '../trace/runs.js';
import { divideTime } from '../trace/time-division.js';
import { totalsOf } from '../trace/totals.js';
import type { Finding } from './data.js';
import { showCount, showList, showName, showShare, showTime } from './format.js';
import { targetsOf } from './subject.js';

type Rule = (trace: TraceData, runs: Runs) => Finding[];

/** The most models, or reasons, that one rule speaks of. */
const MOST_ITEMS = 3;
/** Any decoder compiles this often: for its prompt, for a first token and for the later ones, with one to spare. */
const USUAL_COMPILES = 4;
/** Compiling is a fault once there is a compile for every so many runs. */
const RUNS_PER_COMPILE = 10;

const timeDivision: Rule = ({ begin, end, events }, { kernels }) => {
  // Without kernels, an op named `load` or `compile` is some other API's.
  if (kernels.length === 0) return [];
  const { loading, compiling, starting, kernel } = divideTime(events);
  const shares = [
    { name: 'loading', ns: loading },
    { name: 'compiling', ns: compiling },
    { name: 'starting workers', ns: starting },
    { name: 'kernels', ns: kernel },
    { name: 'the rest', ns: Math.max(end - begin - loading - compiling - starting - kernel, 0) },
  ];
  const parts = shares
    .filter(({ ns }) => ns > 0)
    .map(({ name, ns }, i) => `${name} ${i === 0 ? 'took ' : ''}${showTime(ns)} (${showShare(ns, end - begin)})`);
  return [{ text: `Of ${showTime(end - begin)}, ${showList(parts)}.`, shares }];
};

const durationOf = ({ event }: Run): number => event.end - event.begin;

const runTimes: Rule = (_, { byName }) =>
  [...byName]
    .map(([name, all]) => ({ name, all, wallNs: wallNsOf(all.map(({ event }) => event)) }))
    .sort((a, b) => b.wallNs - a.wallNs)
    .slice(0, MOST_ITEMS)
    .map(({ name, all }) => {
      const runs = typicalRuns(all);
      const times = runs.map(durationOf).sort((a, b) => a - b);
      const median = (times[(times.length - 1) >> 1] + times[times.length >> 1]) / 2;
      const kernelNs = runs.reduce((sum, { kernels }) => sum + wallNsOf(kernels), 0);
      const share = showShare(
        kernelNs,
        times.reduce((sum, ns) => sum + ns),
      );
      const usual = `A ${runs[0].isCold ? 'cold' : 'warm'} run of \`${name || 'unnamed'}\` took ${showTime(median)}`;
      const text =
        runs.length > 1
          ? `${usual}, the median of ${runs.length.toLocaleString('en')}, and ${share} of their time was in kernels.`
          : `${usual}, and ${share} of that was in kernels.`;
      return { text: runs.includes(all[0]) ? text : `${text} The first run took ${showTime(durationOf(all[0]))}.` };
    });

/** What a kernel's events cost in a run of each model that has it. Their sum would be the time of no run. */
function timesByModel(events: readonly Activity[], { byName }: Runs): string {
  const own = new Set(events);
  const times = Array.from(byName, ([name, all]) => {
    const runs = typicalRuns(all);
    const found = runs.flatMap(({ kernels }) => kernels.filter((kernel) => own.has(kernel)));
    return { name, count: found.length, ns: found.reduce((sum, { begin, end }) => sum + end - begin, 0) / runs.length };
  })
    .filter(({ count }) => count > 0)
    .sort((a, b) => b.ns - a.ns);
  const parts = times
    .slice(0, MOST_ITEMS)
    .map(({ name, ns }) => `${showTime(ns)} in a run of \`${name || 'unnamed'}\``);
  if (times.length > MOST_ITEMS) parts.push(`no more in ${showCount(times.length - MOST_ITEMS, 'other model')}`);
  return showList(parts);
}

const slowestKernel: Rule = (_, runs) => {
  const kernels = kernelsOf(runs);
  if (kernels.length === 0) return [];
  const totals = kernels.map(({ total }) => total);
  const [{ ns, share }] = totals;
  const models = runs.byName.size;
  const time = models > 1 ? timesByModel(kernels[0].events, runs) : showTime(ns) + (models > 0 ? ' a run' : '');
  const texts = [
    `The slowest kernel is \`${showName(totals[0])}\`: ${time}, ${showShare(share, 1)} of the kernels' time.`,
  ];
  const interpreted = totals.filter(({ op }) => op === 'interpreted');
  const part = interpreted.reduce((sum, total) => sum + total.share, 0);
  if (interpreted.length > 0)
    texts.push(`${showCount(interpreted.length, 'interpreted step')} took ${showShare(part, 1)} of it.`);
  return [{ text: texts.join(' ') }];
};

/** The detail of a `compile` says why it was needed again. */
const compiles: Rule = ({ events }, { byName }) => {
  const all = events.filter(({ op, label }) => op === 'compile' && byName.has(label));
  return [...groupBy(all, ({ label }) => label)]
    .filter(([, own]) => own.length > USUAL_COMPILES || own.some(({ detail }) => detail))
    .sort(([, a], [, b]) => b.length - a.length)
    .slice(0, MOST_ITEMS)
    .map(([name, own]) => {
      const runs = byName.get(name) ?? [];
      const explained = own.filter(({ detail }) => detail);
      const reasons = [...groupBy(explained, ({ detail }) => detail)].sort(([, a], [, b]) => b.length - a.length);
      const texts = reasons
        .slice(0, MOST_ITEMS)
        .map(([reason, { length }]) => (reasons.length > 1 ? `${reason} (${showCount(length, 'time')})` : reason));
      const count = `${showCount(own.length, 'compile')} for ${showCount(runs.length, 'run')}`;
      const because = texts.length > 0 ? `, because ${texts.join('; ')}` : '';
      const coldRuns = runs.filter(({ isCold }) => isCold).length;
      return {
        text: `\`${name || 'unnamed'}\` had ${count}${because}.`,
        isWarning: coldRuns > USUAL_COMPILES && own.length > Math.max(USUAL_COMPILES, runs.length / RUNS_PER_COMPILE),
      };
    });
};

const webAssembly: Rule = ({ events }, runs) => {
  const targets = targetsOf(events, runs);
  if (!targets.has('wasm')) return [];
  const reason = targets.get('wasm')?.replace(/\.$/, '');
  const text = `Kernels ran on WebAssembly, which is slower than native code${reason ? `: ${reason}` : ''}.`;
  return [{ text, isWarning: true }];
};

const longestCalls: Rule = ({ begin, end, events }, { kernels }) => {
  const [total] = kernels.length > 0 ? [] : totalsOf(events, {});
  if (!total) return [];
  const { count, wallNs, threadNs } = total;
  const calls = count > 1 ? `${showCount(count, 'call')} of ${showTime(threadNs / count)} on average` : '1 call';
  const time = `${showTime(wallNs)} of ${showTime(end - begin)}`;
  return [{ text: `\`${showName(total)}\` was open the longest: ${time}, in ${calls}.` }];
};

const failures: Rule = ({ events }) => {
  const failed = events.filter((event) => event.failed);
  if (failed.length === 0) return [];
  const [commonest] = totalsOf(failed, {}).sort((a, b) => b.count - a.count);
  const which = commonest.count < failed.length ? `${commonest.count.toLocaleString('en')} of them in` : 'in';
  return [
    { text: `${showCount(failed.length, 'call')} failed, ${which} \`${showName(commonest)}\`.`, isWarning: true },
  ];
};

const RULES: readonly Rule[] = [timeDivision, runTimes, slowestKernel, longestCalls, compiles, webAssembly, failures];

export const findingsOf = (trace: TraceData, runs: Runs): Finding[] => RULES.flatMap((rule) => rule(trace, runs));
