/** The key under which a task's argument carries what a custom queue sorts by. */
export const queueOptionsSymbol: unique symbol = Symbol.for('Piscina.queueOptions');

/** What a queue holds. */
export interface QueuedTask {
  /** The property of that key on the task's argument. */
  readonly [queueOptionsSymbol]: object | null;
}

/** What a queue can know of a waiting task. */
export interface PiscinaTask extends QueuedTask {
  /** Numbers a pool's queued tasks. */
  taskId: number;
  /** The handler's module. */
  filename: string;
  /** The handler's export. */
  name: string;
  /** When it was submitted, by `performance.now()`. */
  created: number;
  /** Whether it has a signal. */
  isAbortable: boolean;
}

/** Holds the tasks that wait for a worker, and decides which is next. */
export interface TaskQueue {
  /** How many tasks it holds. */
  readonly size: number;
  /** Removes and returns the next task. */
  shift(): QueuedTask | null;
  /** Removes a task that was aborted. */
  remove(task: QueuedTask): void;
  /** Adds a task. */
  push(task: QueuedTask): void;
}

/** A first-in, first-out queue, which custom queues can extend. */
export class ArrayTaskQueue implements TaskQueue {
  /** The tasks, oldest first. */
  tasks: QueuedTask[] = [];

  get size(): number {
    return this.tasks.length;
  }

  shift(): QueuedTask | null {
    return this.tasks.shift() ?? null;
  }

  remove(task: QueuedTask): void {
    this.tasks = this.tasks.filter((each) => each !== task);
  }

  push(task: QueuedTask): void {
    this.tasks.push(task);
  }

  /** Puts a task first. */
  unshift(task: QueuedTask): void {
    this.tasks.unshift(task);
  }
}

/** Piscina's faster first-in, first-out queue. Here the two are the same. */
export class FixedQueue extends ArrayTaskQueue {}

/** Whether a queue may have an order of its own. If not, the thread pool's much faster queue takes its place. */
export function isCustom(queue: TaskQueue): boolean {
  return queue.constructor !== ArrayTaskQueue && queue.constructor !== FixedQueue;
}
