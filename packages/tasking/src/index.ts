export { currentTask, participantIndex, type TaskContext } from './context.js';
export {
  getTaskGroup,
  getThreadPool,
  initializeThreadPool,
  join,
  setup,
  shutdown,
  threadPoolState,
} from './default-pool.js';
export type { PoolStats, WorkerStats } from './figures.js';
export type { TaskGroup } from './group.js';
export type { Loop, LoopOptions } from './loop.js';
export { move } from './move.js';
export type { ThreadPoolOptions } from './options.js';
export type { Pool, RunOptions } from './pool.js';
export { type Task, task, type Tasks } from './task.js';
export { type CloseOptions, ThreadPool } from './thread-pool.js';
export { taskingDomain } from './tracing.js';
