// A run's outputs as tensors, whatever kind of value they are.
import { Tensor } from '@heddle/onnx';

export interface NamedTensor {
  readonly name: string;
  readonly tensor: Tensor;
  /** For a list of maps, the key of each column. */
  readonly keys?: readonly string[];
}

type Scores = Readonly<Record<string, number>>;

/** A sequence gives `NAME.0`, `NAME.1` and so on, a list of maps a row for each map, and an absent optional nothing. */
export function tensorsOf(name: string, output: unknown): NamedTensor[] {
  if (output === null) return [];
  if (!Array.isArray(output)) return [{ name, tensor: output as Tensor }];
  if (output.every((item) => item instanceof Tensor))
    return output.map((tensor, i) => ({ name: `${name}.${i}`, tensor }));
  const maps = output as Scores[];
  const keys = Object.keys(maps[0]);
  const scores = Float32Array.from(maps.flatMap((map) => keys.map((key) => map[key])));
  return [{ name, tensor: new Tensor('float32', scores, [maps.length, keys.length]), keys }];
}
