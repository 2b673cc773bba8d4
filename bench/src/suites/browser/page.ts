// What runs in the page. Nothing that this file imports may load an engine, or that time would go uncounted.
import type * as Onnx from '@heddle/onnx';
import type { Transformers } from '../jobs/job.js';
import { type WebJob, webJobs } from './cases.js';
import type { WebEngine } from './clients.js';

export interface WebTrial {
  /** From before the import of the engine and transformers.js to the last result. */
  readonly seconds: number;
  /** The longest time for which a timer could not fire, from the end of the import on. */
  readonly blockedMs: number;
  readonly rows: number[][];
}

export async function measure(engine: WebEngine, name: string, threads: number): Promise<WebTrial> {
  const job = webJobs.find((candidate) => candidate.name === name) as WebJob;
  const work = job.workload.prepare();
  const start = performance.now();
  const { ort, transformers } = (await import(new URL(`${engine}.js`, import.meta.url).href)) as {
    ort: typeof Onnx;
    transformers: Transformers;
  };
  ort.env.wasm.numThreads = threads;
  let [blockedMs, last] = [0, performance.now()];
  const tick = (): void => void (blockedMs = Math.max(blockedMs, -last + (last = performance.now())));
  setInterval(tick, 5);
  const { model, rows } = await work({ transformers, model: job.model, options: { dtype: job.dtype } });
  tick();
  const seconds = (performance.now() - start) / 1000;

  const sessions: object[] = Object.values(model.sessions);
  const isOwn = (session: object): boolean =>
    session instanceof (ort.InferenceSession as unknown as typeof Object) &&
    'target' in session === (engine === 'heddle');
  if (sessions.length === 0 || !sessions.every(isOwn)) throw new Error(`The sessions were not made by ${engine}.`);
  return { seconds, blockedMs, rows: rows.map((row) => [...row]) };
}
