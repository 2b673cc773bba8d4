import { eventLog, intern, onAttach } from '@heddle/per-thread';
import { HeddleError } from '@heddle/types';
import { NAMESPACE } from '../namespace.js';

/** The `origin` of an `update` and of an `updateLocal`. That of a release is the id of the thread that died. */
export const PERSISTENT_UPDATE = -1;
export const LOCAL_UPDATE = -2;

/** Every update to every stat, while anyone listens. `label` is an interned string, which is empty for none. */
export const changeLog = eventLog(`${NAMESPACE}:changes`, ['time', 'stat', 'delta', 'current', 'label', 'origin'], {
  capacity: 65_536,
  listenersOnly: true,
});

/** Interned strings are never freed, and labels may be made from request ids, so each thread logs only this many. */
const MAX_LABELS = 1024;

const ids = new Map<string, number>();
onAttach(() => ids.clear());

/** The id that this thread logs a label under, which is 0 if it goes unnamed. */
export function labelId(label: string | undefined): number {
  if (typeof label !== 'string' || label === '') return 0;
  let id = ids.get(label);
  if (id !== undefined || ids.size >= MAX_LABELS) return id ?? 0;
  try {
    id = intern(label);
  } catch (error) {
    // If the table of strings is full, the change is logged without its label, since a listener must not make updates
    // fail.
    if (!(error instanceof HeddleError)) throw error;
  }
  ids.set(label, id ?? 0);
  return id ?? 0;
}
