// Under load the pool's workers keep every core busy, and the event loop would wait behind them for each request.
import { setup, task, threadPoolState } from '@heddle/tasking';

/** Starts the default pool with workers of a lower priority, unless the program has started it already. */
export function startPool(): void {
  if (threadPoolState() !== 'pre-init') return;
  setup({ initializer: task(new URL('./worker-setup.js', import.meta.url), 'yieldToEventLoop') });
}
