// Warns of misspelt fields in what a call says about itself. An untraced call reads no `info`, so it never warns.
import { optionChecker } from '@heddle/types';
import type { CallInfo, FinishedCall } from '../call.js';
import type { Describe } from './wrap.js';

const COMMON = {
  label: true,
  detail: true,
  metadata: true,
  metadataAtEnd: true,
  attributes: true,
  causeId: true,
  async: true,
} as const;

export const checkCallInfo = optionChecker<CallInfo>("A traced call's info", { ...COMMON, args: true });

/** A describing function returns the same fields each time, and checking every result slows a recorded span by a tenth. */
const DESCRIPTIONS_CHECKED = 16;

/** Returns a function that does what `describe` does, and checks its first results. */
export function withInfoCheck(describe: Describe): Describe {
  let checked = 0;
  return function (...args) {
    const info = describe.apply(this, args);
    if (checked < DESCRIPTIONS_CHECKED) {
      checked++;
      checkCallInfo(info);
    }
    return info;
  };
}

export const checkFinishedCall = optionChecker<FinishedCall>('report()', { begin: true, end: true, ...COMMON });
