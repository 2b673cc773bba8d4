export { participantIndex } from './context.js';
export {
  defaultPoolSize,
  getTaskGroup,
  getThreadPool,
  initializeThreadPool,
  join,
  setup,
  shutdown,
  threadPoolState,
} from './default-pool.js';
export type { Loop, LoopOptions } from './loops/loop.js';
export type { ThreadPoolOptions } from './options.js';
export { currentTask, type Pool, type TaskContext } from './pool.js';
export type { PoolStats, WorkerStats } from './reporting/figures.js';
export { taskingDomain } from './reporting/tracing.js';
export type { TransferListItem } from './shared/transfer.js';
export type { TaskGroup } from './tasks/group.js';
export { move } from './tasks/move.js';
export type { RunOptions } from './tasks/run-options.js';
export { type Task, task, type Tasks, tasks } from './tasks/task.js';
export { type CloseOptions, ThreadPool } from './thread-pool.js';
