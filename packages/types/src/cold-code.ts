// Keeps V8's optimiser off code that is about to go cold. Parsing and compiling a model touch hundreds of functions just
// often enough for Node.js 20 to optimise them, on threads that then take the cores from the model itself, and mostly
// finish after the compile has. For a 135M decoder that was 240 functions and a quarter of a short job's CPU time.
//
// V8 looks at a function each time that it has run `--interrupt-budget` bytes of bytecode. This raises that flag while
// our own synchronous work runs, and restores it before any other code does. What stays hot is still optimised, later.
// Node.js 22 and 24 are slower to optimise, and the same change gained them nothing that could be measured.

const FLAG = '--interrupt-budget';
const DEFAULT_BUDGET = 67_584;
/** From 6 to 22 times the default, jobs gained about alike. At 90 times, a network of convolutions lost its gain. */
const COLD_BUDGET = 10 * DEFAULT_BUDGET;

/** Flags belong to the process. A Worker could be terminated before it had restored one, and a user's own setting stays. */
const maySetFlag = (): boolean =>
  /^11\.3\..*-node/.test(process.versions.v8) &&
  process.getBuiltinModule('node:worker_threads').isMainThread &&
  !process.execArgv.some((arg) => arg.replaceAll('_', '-').startsWith(`${FLAG}=`));

let isEnabled: boolean | undefined;
let isRaised = false;

function setBudget(budget: number): void {
  process.getBuiltinModule('node:v8').setFlagsFromString(`${FLAG}=${budget}`);
  isRaised = budget !== DEFAULT_BUDGET;
}

/** Runs synchronous work that is done only a few times in a process, such as a piece of a compile. */
export function runColdCode<T>(work: () => T): T {
  if (isRaised || !(isEnabled ??= maySetFlag())) return work();
  setBudget(COLD_BUDGET);
  try {
    return work();
  } finally {
    setBudget(DEFAULT_BUDGET);
  }
}
