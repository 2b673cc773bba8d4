// Drives an asynchronous run on a team (`team.ts`). A long span of native steps runs on the team, off the calling
// thread. The steps that JavaScript has to run, and short spans between those, run on the calling thread.
import { takeTurn } from '@heddle/types';
import type { HeapClient } from './heap-client.js';
import type { SizedProgram } from './loaded-program.js';
import { FAULT_SIZE, type ProgramStep, SHORT_CYCLES, valueIn } from './program.js';
import { runStep } from './run-step.js';
import { abortError, checkFault, type Run } from './run.js';
import { isJavaScriptStep } from './step-table.js';
import type { Team } from './team.js';

/** An interpreted step has no estimate of its cycles, so its time is guessed from the bytes that it touches. */
const INTERPRETED_CYCLES_PER_BYTE = 25;

/** A rough time of a step on one thread. The ends of a loop count as nothing. */
export function cyclesOfStep(step: ProgramStep, table: readonly number[]): number {
  return 'cycles' in step ? valueIn(table, step.cycles) : INTERPRETED_CYCLES_PER_BYTE * valueIn(table, step.bytes);
}

/**
 * Whether a team would leave the event loop nearly free: no step that JavaScript has to run is long, or inside a loop.
 */
export function suitsTeam({ program, table, hasJavaScriptSteps }: SizedProgram): boolean {
  let openLoops = 0;
  return (
    !hasJavaScriptSteps ||
    program.steps.every((step) => {
      openLoops += Number(step.kind === 'loop') - Number(step.kind === 'repeat');
      return !isJavaScriptStep(step, program) || (openLoops === 0 && cyclesOfStep(step, table) < SHORT_CYCLES);
    })
  );
}

/** Whether the native steps from `from` on are too long for the calling thread. A loop always counts as long. */
function isLongNativeSpan({ program, table, hasJavaScriptSteps }: SizedProgram, from: number): boolean {
  if (!hasJavaScriptSteps) return true;
  const { steps } = program;
  for (let index = from, cycles = 0; index < steps.length && !isJavaScriptStep(steps[index], program); index++) {
    if (steps[index].kind === 'loop' || (cycles += cyclesOfStep(steps[index], table)) >= SHORT_CYCLES) return true;
  }
  return false;
}

/** Runs a whole program. The caller must start no other asynchronous run on the team until this one has ended. */
export async function driveTeam(team: Team, client: HeapClient, loaded: SizedProgram, run: Run): Promise<void> {
  const { program, signal } = run;
  client.words[(run.frame + FAULT_SIZE) / 4] = 0;
  for (let index = 0; index < program.steps.length;) {
    if (isLongNativeSpan(loaded, index)) index = await team.run(run, index);
    else {
      const turn = takeTurn();
      if (turn) await turn;
      const isForJavaScript = isJavaScriptStep(program.steps[index], program);
      index = isForJavaScript ? runStep(client, { ...run, threads: 1 }, index, undefined) : team.runSync(run, index);
    }
    if (signal?.aborted) throw abortError(program.name, signal);
    checkFault(client, run, index - 1);
  }
}
