// A garbage collection on demand, which lets a loop that never yields learn which of its tensors it has dropped.

let collect: (() => void) | undefined;

function makeCollect(): () => void {
  const [v8, vm] = [process.getBuiltinModule('node:v8'), process.getBuiltinModule('node:vm')];
  let gc = vm.runInNewContext('globalThis.gc') as (() => void) | undefined;
  if (!gc) {
    // The flag adds `gc` only to contexts that are made while it is set, so the program's own globals do not change.
    v8.setFlagsFromString('--expose-gc');
    gc = vm.runInNewContext('globalThis.gc') as (() => void) | undefined;
    v8.setFlagsFromString('--no-expose-gc');
  }
  const context = vm.createContext({}, { microtaskMode: 'afterEvaluate' });
  return () => {
    // A WeakRef holds its target until the next microtask checkpoint. This context has a queue of its own, so a script
    // in it ends with a checkpoint that runs none of the program's microtasks.
    vm.runInContext('', context);
    gc?.();
  };
}

/** Clears the weak references to all that is unreachable, before it returns, if the engine allows that. */
export function collectGarbage(): void {
  try {
    (collect ??= makeCollect())();
  } catch {
    // A runtime other than Node.js may lack these modules. Callers then find only what it has collected by itself.
    collect = () => {};
  }
}
