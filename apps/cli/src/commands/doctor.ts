import { availableParallelism, cpus, totalmem } from 'node:os';
import { HeddleError } from '@heddle/types';
import { availableTargets, type Fused, fuse, measureFmaPeak, selectTarget, type Value } from '@heddle/xnn-fusion';
import { showEngine } from '../costs.js';
import type { SessionFlags } from '../flags.js';
import type { Result } from '../print/result.js';
import { facts } from '../print/table.js';

/** The side of the matrices in the check: large enough for the product to go to the thread pool. */
const SIDE = 256;

/** Whether a compiled product is right. Its elements are small integers, so it must be exact. */
async function multipliesRightly(product: Fused<Value>): Promise<boolean> {
  const [a, b] = [7, 11].map((period) => Float32Array.from({ length: SIDE * SIDE }, (_, i) => (i % period) - 3));
  using result = await product.run([a, b].map((data) => ({ data, shape: [SIDE, SIDE] })));
  return result.read().every((value, at) => {
    const [row, column] = [at - (at % SIDE), at % SIDE];
    let sum = 0;
    for (let k = 0; k < SIDE; k++) sum += a[row + k] * b[k * SIDE + column];
    return value === sum;
  });
}

function findCores(): { logical: number; usable: number; reason: string } {
  using probe = fuse((_, x) => x, { target: 'wasm' });
  const usable = probe.threads;
  const logical = cpus().length || availableParallelism();
  if (process.env.HEDDLE_THREAD_POOL_SIZE?.trim()) return { logical, usable, reason: 'set by HEDDLE_THREAD_POOL_SIZE' };
  const reason = usable < logical ? "limited by this process's CPU affinity or quota" : 'nothing limits them';
  return { logical, usable, reason };
}

export async function doctor({ target: requested, threads }: SessionFlags): Promise<Result> {
  const target = selectTarget(requested);
  using product = fuse((g, a, b) => g.dot(a, b), { target: requested, threads });
  const json = {
    node: process.versions.node,
    platform: process.platform,
    arch: process.arch,
    cpu: cpus()[0]?.model.trim() || 'unknown',
    cores: findCores(),
    memoryBytes: Math.min(totalmem(), process.constrainedMemory() || Infinity),
    target,
    threads: product.threads,
    availableTargets: availableTargets(),
    peakGflops: measureFmaPeak(target.name),
    checkPassed: await multipliesRightly(product),
  };
  const lines = facts([
    ['Node', `${json.node} on ${json.platform} ${json.arch}`],
    ['CPU', json.cpu],
    ['Cores', `${json.cores.usable} usable of ${json.cores.logical} (${json.cores.reason})`],
    ['Memory', `${(json.memoryBytes / 2 ** 30).toFixed(1)} GiB`],
    ['Target', showEngine(product)],
    ['Available', json.availableTargets.join(', ')],
    ['Peak', `${json.peakGflops.toFixed(0)} GFLOP/s of float32 on one thread`],
    ['Check', `a compiled matrix product is ${json.checkPassed ? 'right' : 'WRONG'}`],
  ]);
  if (json.checkPassed) return { json, lines };
  return {
    json,
    lines,
    failure: new HeddleError(
      'INTERNAL',
      `The target ${target.name} computes wrongly here. Use another, and report this.`,
    ),
  };
}
