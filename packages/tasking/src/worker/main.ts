/* The entry point of a pool's worker. */
import { getPriority, setPriority } from 'node:os';
import { parentPort, threadId, workerData } from 'node:worker_threads';
import { setThreadRecorded } from '@heddle/hip-callbacks';
import { setThreadName } from '@heddle/per-thread';
import { context } from '../context.js';
import type { InheritedPool } from '../default-pool.js';
import { Pool } from '../pool.js';
import { Report, WORKER_SETUP, type WorkerSetup } from '../shared/messages.js';
import { RequireGate } from '../shared/require-gate.js';
import { packThrown } from '../shared/thrown.js';
import type { TaskGroup } from '../tasks/group.js';
import { callHook } from '../tasks/hooks.js';
import { guardRequire } from './guard-require.js';
import { OwnerLink } from './owner-link.js';
import { Runner } from './runner.js';
import { setSystemThreadName } from './system-name.js';
import { dormantTsx, registerTsx } from './tsx.js';

/** The nice value of a background worker. */
const BACKGROUND_PRIORITY = 5;

function prepareThread({ name, seat, settings }: WorkerSetup): void {
  setThreadName(name);
  setSystemThreadName(settings.name, seat);
  if (!settings.background) return;
  setThreadRecorded(false);
  // On other systems a priority belongs to the whole process.
  if (process.platform === 'linux' && getPriority() < BACKGROUND_PRIORITY) setPriority(BACKGROUND_PRIORITY);
}

/** Makes `getThreadPool()` and `getTaskGroup()` on this thread lead to the owner's default pool. */
function inheritDefaultPool(pool: Pool, owner: OwnerLink): void {
  const groups = new Map<number, TaskGroup>();
  const group = (id: number) => {
    const found = groups.get(id) ?? owner.group(id);
    groups.set(id, found);
    return found;
  };
  context.inherited = { pool, group } satisfies InheritedPool;
}

function boot(setup: WorkerSetup): void {
  const { settings } = setup;
  prepareThread(setup);
  let owner!: OwnerLink;
  const pool = new Pool((self) => (owner = new OwnerLink(self, setup)));
  let runner: Runner | undefined;
  if (settings.isDefault) inheritDefaultPool(pool, owner);

  // A driver that is blocked in a loop gets no exit event, and learns of the death from the board.
  process.on('exit', () => {
    runner?.loops.abandon();
    owner.board.vacate(setup.seat);
  });
  // A pending `waitAsync` does not keep the thread alive.
  setInterval(() => {}, 2 ** 30);
  owner.board.sit(setup.seat, threadId);
  guardRequire(new RequireGate(setup.requireGate));

  const serve = () => {
    owner.initializing = false;
    runner = new Runner(pool, owner, setup);
    owner.report(Report.Ready);
  };
  const tsx = dormantTsx();
  if (!tsx && !settings.initializer) return serve();
  const initialize = async () => {
    if (tsx) await registerTsx(tsx);
    await callHook(settings.initializer);
  };
  owner.initializing = true;
  initialize().then(serve, (error: unknown) => {
    owner.report(Report.InitializerThrew, 0, 0, packThrown(error));
    process.exit(1);
  });
}

if ((workerData as Partial<WorkerSetup> | undefined)?.kind === WORKER_SETUP) {
  const setup = workerData as WorkerSetup;
  // The user gave no `workerData`, so task modules, which are imported later, must find none.
  Object.assign(process.getBuiltinModule('node:worker_threads'), { workerData: undefined });
  process.getBuiltinModule('node:module').syncBuiltinESMExports();
  boot(setup);
} else {
  parentPort?.once('message', boot);
}
