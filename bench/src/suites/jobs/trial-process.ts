// The process that `runTrial()` starts. Nothing that this file imports may load an engine, or that time would go
// uncounted.
import { EXACT_8_BIT_PRODUCTS } from '../../engines/engine.js';
import { peakResidentMiB, watchTimer } from '../../harness/process-meters.js';
import { jobCases } from './cases.js';
import { answerWithPaths } from './model-paths.js';
import { importTransformers, proveEngine } from './runtime.js';
import type { Trial, TrialReply, TrialSetup } from './trial.js';

async function measure({ engine, job: name, hub, threads, streams }: TrialSetup): Promise<Trial> {
  const job = jobCases.find((candidate) => candidate.name === name);
  if (!job) throw new Error(`There is no job "${name}".`);
  const work = job.workload.prepare();
  const options = {
    dtype: job.dtype,
    session_options: {
      ...(threads && { intraOpNumThreads: threads }),
      ...(engine === 'onnxruntime-node' && { extra: EXACT_8_BIT_PRODUCTS }),
    },
  };

  const start = performance.now();
  const transformers = await importTransformers(engine);
  const stopTimer = watchTimer();
  Object.assign(transformers.env, { localModelPath: hub, allowRemoteModels: false, useFSCache: false });
  if (!streams) answerWithPaths(transformers);
  const { model, rows } = await work({ transformers, model: job.model, options });
  const trial = { seconds: (performance.now() - start) / 1000, lateMs: stopTimer(), peakMiB: peakResidentMiB(), rows };

  proveEngine(engine, model);
  return trial;
}

const reply: TrialReply = await measure(JSON.parse(process.argv[2]) as TrialSetup).then(
  (trial) => ({ trial }),
  ({ message, code }: NodeJS.ErrnoException) => ({ error: { message, code } }),
);
process.send?.(reply, () => process.exit());
