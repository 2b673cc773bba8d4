import type { Job } from './job.js';

/** The id of the job at a position of a task channel. It is positive, and small enough for V8 not to box it. */
export function jobId(position: number): number {
  return (position & 0x1fffffff) + 1;
}

/**
 * The jobs that one worker holds, by id. A job stays in the slot that it had in the task channel, which is several
 * times cheaper than a `Map`. One that is still running when its slot is used again moves to a `Map` after all.
 */
export class HeldJobs {
  size = 0;
  readonly #slots: (Job | undefined)[];
  readonly #older = new Map<number, Job>();

  /** @param slots A power of two. */
  constructor(slots: number) {
    this.#slots = new Array<Job | undefined>(slots).fill(undefined);
  }

  get(id: number): Job | undefined {
    const job = this.#slots[this.#slotOf(id)];
    return job?.id === id ? job : this.#older.get(id);
  }

  add(job: Job): void {
    const slot = this.#slotOf(job.id);
    const older = this.#slots[slot];
    if (older) this.#older.set(older.id, older);
    this.#slots[slot] = job;
    this.size++;
  }

  delete(job: Job): void {
    const slot = this.#slotOf(job.id);
    if (this.#slots[slot] === job) this.#slots[slot] = undefined;
    else this.#older.delete(job.id);
    this.size--;
  }

  values(): Job[] {
    return [...this.#older.values(), ...this.#slots.filter((job) => job !== undefined)];
  }

  #slotOf(id: number): number {
    return id & (this.#slots.length - 1);
  }
}
