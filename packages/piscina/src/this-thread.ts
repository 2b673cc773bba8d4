import { workerData as threadData } from 'node:worker_threads';
import { IN_WORKER } from './protocol.js';

/** Piscina types users' values as `any`, and programs that were written for it compile only if that stays so. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any
export type Untyped = any;

/** Whether this thread is a worker of a `Piscina`. */
export const isWorkerThread: boolean = IN_WORKER in globalThis;

/** In a worker: the `workerData` of its pool's options. */
export const workerData: Untyped = isWorkerThread ? threadData : undefined;
