/* The entry point of a pool's worker. */
import { getPriority, setPriority } from 'node:os';
import { threadId, workerData } from 'node:worker_threads';
import { setThreadRecorded } from '@heddle/hip-callbacks';
import { setThreadName } from '@heddle/per-thread';
import { context } from '../context.js';
import type { TaskGroup } from '../group.js';
import { Pool } from '../pool.js';
import { Report, type WorkerSetup } from '../shared/messages.js';
import { OwnerLink } from './owner-link.js';
import { Runner } from './runner.js';

/** The nice value of a background worker. */
const BACKGROUND_PRIORITY = 5;

const setup = workerData as WorkerSetup;
setThreadName(setup.name);
if (setup.background) {
  setThreadRecorded(false);
  // Elsewhere a priority belongs to the whole process.
  if (process.platform === 'linux' && getPriority() < BACKGROUND_PRIORITY) setPriority(BACKGROUND_PRIORITY);
}

let owner!: OwnerLink;
const pool = new Pool((self) => (owner = new OwnerLink(self, setup)));
const runner = new Runner(pool, owner, setup);

if (setup.isDefault) {
  const groups = new Map<number, TaskGroup>();
  const group = (id: number) => {
    const found = groups.get(id) ?? owner.group(id);
    groups.set(id, found);
    return found;
  };
  context.inherited = { pool, group };
}

// A driver that is blocked in a loop gets no exit event, and learns of the death from the board.
process.on('exit', () => {
  runner.loops.abandon();
  owner.board.vacate(setup.seat);
});
// A pending `waitAsync` does not keep the thread alive.
setInterval(() => {}, 2 ** 30);

owner.board.sit(setup.seat, threadId);
owner.report(Report.Ready);
