import { Module } from 'node:module';
import type { RequireGate } from '../shared/require-gate.js';

/** Takes every `require` on this thread through the gate, and ends the thread there once the gate is closed. */
export function guardRequire(gate: RequireGate): void {
  const load = Module.prototype.require;
  // Captured now, because a task may replace it.
  const exit = process.exit.bind(process);
  Module.prototype.require = function (this: Module, ...args: Parameters<typeof load>): unknown {
    if (!gate.pass(1)) exit(1);
    try {
      return load.apply(this, args);
    } finally {
      if (!gate.pass(-1)) exit(1);
    }
  };
}
