import { SingleBar } from 'cli-progress';

const STEPS = 100;

/** A bar on stderr, which draws only on a terminal and leaves nothing behind. */
export class Progress implements Disposable {
  readonly #bar: SingleBar | undefined;

  constructor(label: string) {
    if (!process.stderr.isTTY || process.env.TERM === 'dumb') return;
    // The cursor and line wrapping are left alone, so that Ctrl-C has nothing to restore.
    this.#bar = new SingleBar({
      format: `${label} [{bar}] {percentage}%`,
      barsize: 24,
      stream: process.stderr,
      clearOnComplete: true,
      linewrap: true,
      gracefulExit: false,
    });
    this.#bar.start(STEPS, 0);
  }

  /** @param share How much is done, from 0 to 1. */
  update(share: number): void {
    const step = Math.min(Math.floor(share * STEPS), STEPS);
    if (this.#bar && step !== Math.round(this.#bar.getProgress() * STEPS)) this.#bar.update(step);
  }

  [Symbol.dispose](): void {
    this.#bar?.stop();
  }
}
