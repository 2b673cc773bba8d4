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
export type { TaskGroup } from './group.js';
export type { Loop, LoopOptions } from './loop.js';
export type { Pool, RunOptions } from './pool.js';
export { type Task, task, type Tasks } from './task.js';
export { type CloseOptions, ThreadPool, type ThreadPoolOptions } from './thread-pool.js';
export { taskingDomain } from './tracing.js';
