import path from 'node:path';
import { startProfile } from '@heddle/profiler';
import { kernelCosts, medianRunMs, peakMemory, showKernelCosts, showPeakMemory, showTimes } from '../costs.js';
import { tell } from '../errors.js';
import { userPath } from '../files.js';
import type { ModelFlags } from '../flags.js';
import { writeFolder } from '../folder.js';
import { modelFacts, modelJson, startModel, type StartedModel } from '../model.js';
import { Progress } from '../print/progress.js';
import type { Result } from '../print/result.js';
import { facts, section, wrapText } from '../print/table.js';

export interface ProfileFlags extends ModelFlags {
  output: string;
  runs: number;
  top: number;
  warm?: boolean;
}

const TRACE = 'trace.json';
const REPORT = 'report.html';

async function timeRuns({ session, feeds }: StartedModel, runs: number): Promise<number> {
  using progress = new Progress('Profiling');
  return await medianRunMs(() => session.run(feeds.tensors), runs, progress);
}

export async function profile(model: string, flags: ProfileFlags): Promise<Result> {
  using whole = flags.warm ? undefined : startProfile();
  await using started = await startModel(model, flags, flags.seed ?? 0);
  using recording = whole ?? startProfile();
  const runMs = await timeRuns(started, flags.runs);
  const trace = recording.stop();
  const memory = peakMemory();

  const folder = userPath(flags.output);
  await writeFolder(
    folder,
    [
      [TRACE, (file) => trace.writeJson(file)],
      [REPORT, (file) => trace.writeHtml(file)],
    ],
    started.sources,
  );
  if (trace.dropped.events > 0)
    tell(`${trace.dropped.events} events did not fit, so the kernels' times are too low. Lower --runs.`);

  const kernels = kernelCosts(trace);
  const findings = trace.findings();
  const files = { trace: path.join(folder, TRACE), report: path.join(folder, REPORT) };
  return {
    json: { ...modelJson(started), runs: flags.runs, runMs, peakMemory: memory, findings, kernels, ...files },
    lines: [
      ...facts([
        ...modelFacts(started),
        ['Time', showTimes(runMs, started.loadMs, started.firstRunMs)],
        ['Memory', showPeakMemory(memory)],
      ]),
      ...section('Findings', findings.flatMap(wrapText)),
      ...section('Slowest fused kernels', showKernelCosts(kernels.slice(0, flags.top))),
      '',
      `Wrote ${files.report}. Open it in a browser`,
      `Wrote ${files.trace}. Open it at https://ui.perfetto.dev`,
    ],
  };
}
