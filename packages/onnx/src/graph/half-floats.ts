// Keeps 16-bit floats in float32 from node to node, as onnxruntime does on a CPU. Rounding after every node would
// overflow: the square of 300 is past the largest float16.
//
// A value keeps the type that the model gives it, and has a *wide* form beside it, which is what later nodes compute
// on. The rounded form is compiled only where something reads it: an output of the model, or a node in JavaScript.
import type { Subgraph, Value } from '@heddle/xnn-fusion';
import { isHalf } from '../element-types.js';
import type { Form } from '../operators/operator.js';
import { widen } from '../operators/support/floats.js';

/** The name under which a 16-bit value's float32 form passes from one segment to another. */
export const wideName = (name: string): string => `${name}\0wide`;

/** The wide form of each 16-bit value of the segment that is being built. */
export class WideValues {
  readonly #g: Subgraph;
  readonly #wide = new Map<Value, Value>();

  constructor(g: Subgraph) {
    this.#g = g;
  }

  set(value: Value, wide: Value): void {
    this.#wide.set(value, wide);
  }

  /** A 16-bit float's wide form, or its conversion to float32 if it has none. Any other value is returned as it is. */
  of(value: Value): Value {
    return this.#wide.get(value) ?? widen(this.#g, value);
  }

  /**
   * Lowers a node by calling `lower`. If the node has 16-bit inputs, that is called twice: on the inputs as they are,
   * only to learn the results' types, and on their wide forms, to compute the results.
   */
  lower(form: Form, inputs: readonly Value[], lower: (inputs: readonly Value[]) => readonly Value[]): readonly Value[] {
    const declared = lower(inputs);
    const gains = (x: Value): boolean => (form.picksElements ? this.#wide.has(x) : isHalf(x?.dtype));
    if (form.compute || !inputs.some(gains)) return declared;
    return lower(inputs.map((x) => x && this.of(x))).map((wide, i) => {
      if (!wide || wide.dtype === declared[i].dtype) return wide;
      const rounded = this.#g.convert(wide, declared[i].dtype);
      this.set(rounded, wide);
      return rounded;
    });
  }
}
