import { HeddleError } from '@heddle/types';
import {
  BAND_ADDRESS,
  CODE_END,
  CONDUCT_ADDRESS,
  ENTRY_ADDRESS,
  HELP_ADDRESS,
  LEAD_ADDRESS,
  OUTER_ENTRY_ADDRESS,
  PROBE_ADDRESS,
  THREAD_ADDRESS,
} from '../../runtime/fixed-addresses.js';
import { bandCode } from './chain-runner.js';
import { conductCode, threadCode } from './linux-team.js';
import { helpCode, leadCode } from './runner.js';
import { entryCode, probeCode } from './system-v.js';

/** The routines that are written by hand, each at its address. */
export function fixedCode(): Uint8Array {
  const routines = [
    [ENTRY_ADDRESS, entryCode()],
    [OUTER_ENTRY_ADDRESS, entryCode(OUTER_ENTRY_ADDRESS)],
    [LEAD_ADDRESS, leadCode()],
    [HELP_ADDRESS, helpCode()],
    [PROBE_ADDRESS, probeCode()],
    [BAND_ADDRESS, bandCode()],
    [CONDUCT_ADDRESS, conductCode()],
    [THREAD_ADDRESS, threadCode()],
  ] as const;
  const pages = new Uint8Array(CODE_END);
  routines.forEach(([address, code], i) => {
    if (address + code.length > (routines[i + 1]?.[0] ?? CODE_END))
      throw new HeddleError('INTERNAL', `The routine at ${address} is longer than its room.`);
    pages.set(code, address);
  });
  return pages;
}
