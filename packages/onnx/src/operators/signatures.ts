// What a control-flow operator (If, Loop, Scan, SequenceMap) may know of its own node and of its bodies, which are the
// graphs in its attributes. It sees their inputs and outputs, and never the nodes inside them.
import type { DataType } from '@heddle/types';
import { invalid } from '../errors.js';

/** An input or output of a graph, with as much of its type as is declared. */
export interface ValueInfo {
  readonly name: string;
  readonly dtype?: DataType;
  readonly hasFourBits?: boolean;
  readonly shape?: readonly (number | string)[] | undefined;
}

export interface BodySignature {
  readonly inputs: readonly ValueInfo[];
  readonly outputs: readonly ValueInfo[];
}

export interface NodeSignature {
  readonly attributes: Readonly<Record<string, unknown>>;
  /** The names of the node's inputs. The empty string stands for an optional one that is left out. */
  readonly inputs: readonly string[];
  readonly outputs: readonly string[];
  /** The node's bodies, in the order of its form's `control.bodies`. */
  readonly bodies: readonly BodySignature[];
}

/** Throws unless a body has exactly `takes` inputs and at least `gives` outputs. */
export function checkBody({ inputs, outputs }: BodySignature, takes: number, gives: number): void {
  if (inputs.length === takes && outputs.length >= gives) return;
  invalid(
    `its graph must take ${takes} input(s) and give ${gives} output(s), and has ${inputs.length} and ${outputs.length}.`,
  );
}
