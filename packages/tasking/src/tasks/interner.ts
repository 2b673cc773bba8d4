import type { TaskHandle } from './task.js';

/**
 * Gives each distinct task one entry, so that it is described to another thread once and then named by number.
 * Handles for the same export share an entry for good. A handle with bound arguments has its own, which goes with it.
 */
export class TaskInterner<Entry> {
  readonly #byHandle = new WeakMap<TaskHandle, Entry>();
  readonly #byExport = new Map<string, Entry>();
  readonly #create: (task: TaskHandle) => Entry;
  readonly #collected: FinalizationRegistry<Entry>;

  /** An entry must not refer to its handle, or the handle is never collected. */
  constructor(create: (task: TaskHandle) => Entry, release: (entry: Entry) => void) {
    this.#create = create;
    this.#collected = new FinalizationRegistry(release);
  }

  get(task: TaskHandle): Entry {
    let entry = this.#byHandle.get(task);
    if (entry !== undefined) return entry;
    if (task.bound.length > 0) {
      entry = this.#create(task);
      this.#collected.register(task, entry);
    } else {
      const key = `${task.module}\0${task.name}`;
      entry = this.#byExport.get(key) ?? this.#create(task);
      this.#byExport.set(key, entry);
    }
    this.#byHandle.set(task, entry);
    return entry;
  }
}
