// The check that macOS must pass, tried here with this machine's own code.
import { mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { loadSystem } from '../dist/runtime/system/load.js';
import { codeOfCpu } from '../dist/targets/native.js';
import { checkInChild } from '../dist/targets/self-check.js';
import { availableTargets, targets } from '../dist/targets/targets.js';

const name = availableTargets().at(-2);

// On Windows a crash is an exit code, not a signal.
describe.skipIf(!name || process.platform === 'win32')('the self-check', () => {
  let cpu, folder;
  const target = targets[name];
  beforeEach(() => {
    cpu = codeOfCpu(loadSystem());
    folder = mkdtempSync(path.join(tmpdir(), 'heddle-self-check-'));
  });
  afterEach(() => {
    vi.unstubAllEnvs();
    rmSync(folder, { recursive: true });
  });

  test('passes with sound code whatever NODE_OPTIONS says, and later goes by the verdict that it kept', () => {
    vi.stubEnv('NODE_OPTIONS', '--require ./missing.cjs');
    expect(checkInChild(cpu, target, folder)).toBeUndefined();
    writeFileSync(path.join(folder, ...readdirSync(folder)), 'SIGBUS');
    expect(checkInChild(cpu, target, folder)).toMatch(/failed its self-check \(SIGBUS\); remove .*self-check-/);
  });

  test('survives code that crashes, and keeps that verdict apart from those on other code', () => {
    // An undefined instruction on both CPUs.
    const crashing = { ...target, lower: () => Uint8Array.of(0x0f, 0x0b, 0, 0) };
    expect(checkInChild(cpu, crashing, folder)).toMatch(/failed its self-check \(SIGILL\)/);
    expect(checkInChild(cpu, target, folder)).toBeUndefined();
    expect(readdirSync(folder)).toHaveLength(2);
  });

  test('fails if the old instructions of a rewritten page are run', () => {
    let first;
    const stale = { ...target, lower: (kernel) => (first ??= target.lower(kernel)) };
    expect(checkInChild(cpu, stale, folder)).toMatch(/failed its self-check \(101\)/);
  });

  test('passes where its verdict cannot be kept', () => {
    writeFileSync(path.join(folder, 'file'), '');
    expect(checkInChild(cpu, target, path.join(folder, 'file', 'below'))).toBeUndefined();
  });
});
