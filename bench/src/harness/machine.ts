import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import os from 'node:os';
import path from 'node:path';
import { availableTargets, measureFmaPeak, selectTarget } from '@heddle/xnn-fusion';
import { median } from './statistics.js';

const PACKAGES = ['@heddle/xnn-fusion', '@heddle/onnx', 'onnxruntime-node', 'onnxruntime-web', 'piscina', 'tinypool'];

/** Found by folder, because a package's `exports` may hide its package.json. */
function versionOf(name: string): string {
  for (const folder of createRequire(import.meta.url).resolve.paths(name) ?? []) {
    try {
      return (JSON.parse(readFileSync(path.join(folder, name, 'package.json'), 'utf8')) as { version: string }).version;
    } catch {
      continue;
    }
  }
  return 'not installed';
}

export const describeMachine = (): string =>
  [
    `CPU: ${os.cpus()[0]?.model.trim() ?? 'unknown'}, ${os.availableParallelism()} usable, load ${os.loadavg()[0].toFixed(1)}`,
    `System: ${os.type()} ${os.release()} ${os.arch()}, Node ${process.versions.node}`,
    `Versions: ${PACKAGES.map((name) => `${name} ${versionOf(name)}`).join(', ')}`,
    `Targets: ${availableTargets().join(', ')}`,
  ].join('\n');

/** The targets that `--target` names, or `fallback`, without repeats. `native` is the one chosen by default. */
export function chooseTargets(given: readonly string[], fallback: readonly string[]): string[] {
  const names = given.length > 0 ? given : fallback;
  return [...new Set(names.map((name) => selectTarget(name === 'native' ? undefined : name).name))];
}

/** What one thread reaches in a loop of fused multiply-adds, in GFLOP/s. */
export const fmaPeak = (target: string): number => median([0, 1, 2].map(() => measureFmaPeak(target)));
