import { text } from '../attributes.js';
import { form } from '../operator.js';

export const Einsum = form({
  since: 12,
  inputs: [1, Infinity],
  attributes: { equation: text },
  lower: (g, inputs, { equation }) => g.einsum(equation, ...inputs),
});
