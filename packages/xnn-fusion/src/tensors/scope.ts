import { invalid } from '../graph/shape.js';
import { Owner } from '../runtime/owner.js';
import { Tensor } from './tensor.js';

/** Spares a tensor, or those in an array or object, from every scope. The caller must then dispose of them. */
export type Keep = <Kept>(tensors: Kept) => Kept;

/** Calls `visit` for each tensor in `root`, through arrays, maps, sets and the data properties of objects. */
function forEachTensor(root: unknown, visit: (tensor: Tensor) => void): void {
  const seen = new Set<object>();
  const add = (value: unknown): void => {
    if (typeof value === 'object' && value !== null && !ArrayBuffer.isView(value)) seen.add(value);
  };
  add(root);
  // A set's iterator also reaches what is added on the way.
  for (const value of seen) {
    if (value instanceof Tensor) visit(value);
    else if (Array.isArray(value) || value instanceof Set || value instanceof Map) value.forEach(add);
    else for (const property of Object.values(Object.getOwnPropertyDescriptors(value))) add(property.value);
  }
}

const keep: Keep = (tensors) => {
  forEachTensor(tensors, (tensor) => {
    const lease = tensor.lease();
    lease.scope?.delete(lease);
    lease.scope = undefined;
  });
  return tensors;
};

const isThenable = (value: unknown): value is PromiseLike<unknown> =>
  typeof (value as Partial<PromiseLike<unknown>> | null | undefined)?.then === 'function';

/**
 * Calls `work`, and then disposes of the tensors and results that it made, even if it throws. Those that it returns pass
 * to the caller, also inside arrays and objects, and so do those given to `keep`. Constants are never disposed.
 *
 * If `work` returns a promise, the scope ends when that settles. In Node.js an `async` function's scope follows it across
 * `await`, apart from any others that run meanwhile. In a browser it has only what was begun before the first `await`.
 *
 * @example
 * const y = scope(() => second.runSync([first.runSync([tensor(pixels)])]));
 */
export function scope<Returned>(work: (keep: Keep) => Returned): Returned {
  if (typeof work !== 'function') invalid('scope: pass a function, such as () => fused.runSync([x]).');
  const owner = new Owner();
  const handOver = <T>(value: T): T => {
    forEachTensor(value, (tensor) => owner.passOn(tensor.lease()));
    return value;
  };
  // Following awaits slows every promise of the thread, so it is done only for a function that can have one.
  const isAsync = (work as { [Symbol.toStringTag]?: string })[Symbol.toStringTag] === 'AsyncFunction';
  let isPending = false;
  try {
    const returned = owner.run(() => work(keep), isAsync);
    if (!isThenable(returned)) return handOver(returned);
    const settled = Promise.resolve(returned).then(handOver);
    isPending = true;
    return settled.finally(() => owner.close()) as Returned;
  } finally {
    if (!isPending) owner.close();
  }
}
