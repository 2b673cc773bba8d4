// A browser's Web Workers, as the thread that owns the tensor heap sees them. They run one program at a time.
import { HeddleError } from '@heddle/types';
import { getHeap } from './heap.js';
import { abortError, type Run } from './run.js';
import { LOOP_BYTES } from './web-parallel-loop.js';
import type { Answer, Request, Setup } from './web-worker-messages.js';

/** The source of `web-worker.ts`, with all that it imports. The build defines it. */
declare const BROWSER_WORKER: string;

declare class Worker {
  constructor(url: string, options: { name: string });
  onmessage: (event: { data: Answer }) => void;
  onerror: () => void;
  postMessage(message: Setup | Request): void;
}

export class WorkerPool {
  /** Whether the leader has booted. Nothing waits for that, and it never happens where the page forbids Workers. */
  isUp = false;
  #url: string | undefined;
  readonly #loop = new SharedArrayBuffer(LOOP_BYTES);
  readonly #stop = new Int32Array(new SharedArrayBuffer(4));
  readonly #workers: Worker[] = [];
  #isRefused = false;
  #onAnswer: (answer: Answer) => void = () => (this.isUp = true);

  /** Starts Workers until there are this many. */
  grow(threads: number): void {
    try {
      // A Service Worker has neither this nor Workers.
      this.#url ??= URL.createObjectURL(new Blob([BROWSER_WORKER], { type: 'text/javascript' }));
      for (let thread = this.#workers.length; thread < threads && !this.#isRefused; thread++) {
        const worker = new Worker(this.#url, { name: `heddle-${thread}` });
        worker.onerror = () => this.#noteRefusal();
        worker.onmessage = ({ data }) => this.#onAnswer(data);
        worker.postMessage({ thread, memory: getHeap().memory, loop: this.#loop, stop: this.#stop });
        this.#workers.push(worker);
      }
    } catch {
      this.#noteRefusal();
    }
  }

  /** Has the leader run the steps from `from` on. The run before must have ended. */
  async drive({ program, address, frame, signal }: Run, from: number, threads: number): Promise<void> {
    const stop = (): number => Atomics.store(this.#stop, 0, Number(signal?.aborted ?? false));
    stop();
    signal?.addEventListener('abort', stop);
    this.#workers[0].postMessage({ address, frame, threads, from, heapBytes: getHeap().buffer.byteLength });
    const failure = await new Promise<Answer>((resolve) => (this.#onAnswer = resolve));
    signal?.removeEventListener('abort', stop);
    if (signal?.aborted) throw abortError(program.name, signal);
    if (failure) throw new HeddleError(failure.code, failure.message);
  }

  #noteRefusal(): void {
    if (this.#isRefused) return;
    this.#isRefused = true;
    console.warn(
      'Heddle cannot start a Worker, so it runs on fewer threads. It needs `worker-src blob:`, and no Trusted Types.',
    );
  }
}
