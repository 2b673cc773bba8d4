// Runs the bands of a chain from JavaScript. `schedule/chains.ts` explains chains, with an example.
//
// Each thread has a workspace, which holds the number of the band after the last that it ran, a kernel's arguments, and
// a window for each intermediate. If a thread's next band is that one, it slides its windows and computes only what is
// new. Otherwise it computes the whole band, halo included.
import { type Call, HeapClient } from './heap-client.js';
import { CHAIN_ARGUMENTS, type ChainStep, setArgument, SLIDE_BYTES } from './program.js';

const NO_BAND = 2 ** 32 - 1;

/** The address of a thread's workspace. `slots` is the index of the run's first slot in `doubles`. */
function workspaceOf(
  doubles: Float64Array,
  slots: number,
  { operands, threadBytes }: ChainStep,
  thread: number,
): number {
  return doubles[slots + operands[0]] + operands[1] + thread * threadBytes;
}

/** Marks every thread's windows as empty. */
export function startChain({ words, doubles }: HeapClient, slots: number, step: ChainStep): void {
  for (let thread = 0; thread < step.threads; thread++) words[workspaceOf(doubles, slots, step, thread) / 4] = NO_BAND;
}

/** Runs the bands from `begin` up to `end` in the workspace of `thread`. */
export function runBands(
  { words, doubles }: HeapClient,
  slots: number,
  step: ChainStep,
  call: Call,
  thread: number,
  begin: number,
  end: number,
): void {
  const { kernels, windows } = step;
  const workspace = workspaceOf(doubles, slots, step, thread);
  const args = workspace + CHAIN_ARGUMENTS;
  for (let band = begin, goesOn = words[workspace / 4] === begin; band < end; band++, goesOn = true) {
    const at = 2 * band;
    for (let i = 0; goesOn && i < windows.length; i++) {
      const { offset, bytes } = windows[i];
      const [shift, kept] = [bytes[at] - bytes[at - 2], bytes[at - 1] - bytes[at]];
      if (shift === 0 || kept <= 0) continue;
      setArgument(words, args, 0, workspace + offset + shift);
      setArgument(words, args, 1, workspace + offset);
      call(step.slide, args, 0, Math.ceil(kept / SLIDE_BYTES));
    }
    for (const { code, operands, items, literals } of kernels) {
      const first = goesOn ? items[at - 1] : items[at];
      if (first >= items[at + 1]) continue;
      for (let i = 0; i < operands.length; i += 2) {
        const slot = operands[i];
        // A kernel computes addresses as if the whole buffer existed. So it is given the address at which that buffer
        // would have to start for this band's bytes to fall in the window.
        const base = slot >= 0 ? doubles[slots + slot] : workspace + windows[~slot].offset - windows[~slot].bytes[at];
        setArgument(words, args, i / 2, base + operands[i + 1]);
      }
      for (let i = 0; i < literals.length; i++) setArgument(words, args, operands.length / 2 + i, literals[i]);
      call(code, args, first, items[at + 1]);
    }
  }
  words[workspace / 4] = end;
}
