import { Worker, type WorkerOptions } from 'node:worker_threads';

/** The worker's whole source. The build defines it only in the entry that users' bundlers take. */
declare const EMBEDDED_WORKER: string | undefined;

/** Starts a thread on the worker's entry point. */
export function startWorker(options: WorkerOptions): Worker {
  const source = EMBEDDED_WORKER;
  if (source !== undefined) return new Worker(source, { ...options, eval: true });
  // The build puts it beside the file that this module ends up in.
  const file = new URL('./worker.js', import.meta.url);
  // A worker inherits --input-type, under which Node refuses a file as the entry point.
  const flags = `${(options.execArgv ?? process.execArgv).join(' ')} ${process.env.NODE_OPTIONS}`;
  if (!flags.includes('--input-type')) return new Worker(file, options);
  return new Worker(
    new URL(`data:text/javascript,${encodeURIComponent(`import ${JSON.stringify(file.href)}`)}`),
    options,
  );
}
