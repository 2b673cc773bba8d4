// Warns of misspelt fields in what a call says about itself. An untraced call reads no `info`, so it never warns.
import { optionChecker } from '@heddle/types';
import type { CallInfo, FinishedCall } from '../call.js';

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

export const checkFinishedCall = optionChecker<FinishedCall>('report()', { begin: true, end: true, ...COMMON });
