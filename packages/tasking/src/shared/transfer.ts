import type { WorkerOptions } from 'node:worker_threads';

/** What can be moved to another thread. Node's own name for it differs between versions of `@types/node`. */
export type TransferListItem = NonNullable<WorkerOptions['transferList']>[number];
