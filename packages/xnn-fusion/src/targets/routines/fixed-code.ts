import { HeddleError } from '@heddle/types';
import {
  BAND_ADDRESS,
  CODE_END,
  ENTRY_ADDRESS,
  HELP_ADDRESS,
  LEAD_ADDRESS,
  LEAD_TEAM_ADDRESS,
  OUTER_ENTRY_ADDRESS,
  PROBE_ADDRESS,
  THREAD_ADDRESS,
  YIELD_ADDRESS,
} from '../../runtime/fixed-addresses.js';
import type { System } from '../../runtime/system/system.js';
import { writeBand } from './chain-runner.js';
import { writeLeadTeam, writeThread } from './linux-team.js';
import type { Routine } from './routine.js';
import { writeHelp, writeLead } from './runner.js';

/** The fixed code that each CPU writes for itself. */
export interface CpuCode {
  readonly entry: Uint8Array;
  readonly outerEntry: Uint8Array;
  readonly probe?: Uint8Array;
  newRoutine(): Routine;
}

/** The routines that are written by hand, each at its address. */
export function fixedCode(cpu: CpuCode, system: Pick<System, 'threads' | 'yieldFunction'>): Uint8Array {
  const written = (write: (a: Routine) => void): Uint8Array => {
    const a = cpu.newRoutine();
    write(a);
    return a.finish();
  };
  const routines = [
    [ENTRY_ADDRESS, cpu.entry],
    [OUTER_ENTRY_ADDRESS, cpu.outerEntry],
    [LEAD_ADDRESS, written(writeLead)],
    [HELP_ADDRESS, written(writeHelp)],
    [PROBE_ADDRESS, cpu.probe],
    [BAND_ADDRESS, written(writeBand)],
    [LEAD_TEAM_ADDRESS, system.threads && written(writeLeadTeam)],
    [THREAD_ADDRESS, system.threads && written(writeThread)],
    [YIELD_ADDRESS, new Uint8Array(BigUint64Array.of(system.yieldFunction()).buffer)],
  ] as const;
  const pages = new Uint8Array(CODE_END);
  routines.forEach(([address, code = []], i) => {
    if (address + code.length > (routines[i + 1]?.[0] ?? CODE_END))
      throw new HeddleError('INTERNAL', `The routine at ${address} is longer than its room.`);
    pages.set(code, address);
  });
  return pages;
}
