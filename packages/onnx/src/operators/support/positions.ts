// Turns flat positions into coordinates, for the operators of `sized-form.ts`. Their second half lies in another
// segment than their input, so the input's shape reaches it as a tensor.
import { dim, type Dims, type Subgraph, type Value } from '@heddle/xnn-fusion';

/** What `coordinatesOf` needs to know of a shape: its strides and its sizes, as [2, rank]. */
export const layoutOf = (g: Subgraph, dims: Dims): Value =>
  g.sizes([...dims.map((_, axis) => dim.product(dims.slice(axis + 1))), ...dims], [2, dims.length]);

/** The i32 [rank, count] coordinates of some positions in a tensor that is read as one list. */
export function coordinatesOf(g: Subgraph, positions: Value, layout: Value): Value {
  const [strides, sizes] = g.split(g.transpose(layout), 2, 1);
  return layout.dims[1] === 1 ? g.reshape(positions, [1, ...positions.dims]) : g.rem(g.div(positions, strides), sizes);
}
