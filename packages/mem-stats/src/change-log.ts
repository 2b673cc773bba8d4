import { eventLog } from '@heddle/per-thread';
import { NAMESPACE } from './namespace.js';

/** Every update to every stat, while anyone listens. */
export const changeLog = eventLog(`${NAMESPACE}:changes`, ['time', 'stat', 'delta', 'current'], {
  capacity: 65_536,
  listenersOnly: true,
});
