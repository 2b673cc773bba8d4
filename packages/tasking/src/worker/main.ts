/* The entry point of a pool's worker. */
import { getPriority, setPriority } from 'node:os';
import { threadId, workerData } from 'node:worker_threads';
import { setThreadRecorded } from '@heddle/hip-callbacks';
import { setThreadName } from '@heddle/per-thread';
import { context } from '../context.js';
import type { InheritedPool } from '../default-pool.js';
import { Pool } from '../pool.js';
import { Report, type WorkerSetup } from '../shared/messages.js';
import { packThrown } from '../shared/thrown.js';
import type { TaskGroup } from '../tasks/group.js';
import { callHook } from '../tasks/hooks.js';
import { OwnerLink } from './owner-link.js';
import { Runner } from './runner.js';
import { dormantTsx, registerTsx } from './tsx.js';

/** The nice value of a background worker. */
const BACKGROUND_PRIORITY = 5;

const setup = workerData as WorkerSetup;
const { settings } = setup;
// Task modules are imported later, so they find the user's data where this package's was.
Object.assign(process.getBuiltinModule('node:worker_threads'), { workerData: settings.workerData });
process.getBuiltinModule('node:module').syncBuiltinESMExports();
setThreadName(setup.name);
if (settings.background) {
  setThreadRecorded(false);
  // Elsewhere a priority belongs to the whole process.
  if (process.platform === 'linux' && getPriority() < BACKGROUND_PRIORITY) setPriority(BACKGROUND_PRIORITY);
}

let owner!: OwnerLink;
const pool = new Pool((self) => (owner = new OwnerLink(self, setup)));
let runner: Runner | undefined;

if (settings.isDefault) {
  const groups = new Map<number, TaskGroup>();
  const group = (id: number) => {
    const found = groups.get(id) ?? owner.group(id);
    groups.set(id, found);
    return found;
  };
  context.inherited = { pool, group } satisfies InheritedPool;
}

// A driver that is blocked in a loop gets no exit event, and learns of the death from the board.
process.on('exit', () => {
  runner?.loops.abandon();
  owner.board.vacate(setup.seat);
});
// A pending `waitAsync` does not keep the thread alive.
setInterval(() => {}, 2 ** 30);

owner.board.sit(setup.seat, threadId);

function serve(): void {
  owner.initializing = false;
  runner = new Runner(pool, owner, setup);
  owner.report(Report.Ready);
}

const tsx = dormantTsx();
async function initialize(): Promise<void> {
  if (tsx) await registerTsx(tsx);
  await callHook(settings.initializer);
}

if (tsx || settings.initializer) {
  owner.initializing = true;
  initialize().then(serve, (error: unknown) => {
    owner.report(Report.InitializerThrew, 0, 0, packThrown(error));
    process.exit(1);
  });
} else {
  serve();
}
