import { invalid, quote } from '../../errors.js';
import { mapped, text } from '../attributes.js';
import { form } from '../operator.js';

/** The labels of one operand: a letter for each axis, with at most one ellipsis among them. */
const TERM = /^[a-z]*(\.{3}[a-z]*)?$/i;

/** The builder parses the equation only when the first run compiles. This refuses a malformed one when the model loads. */
function checkEquation(equation: string): string {
  const [inputs, output = '', extra] = equation.replace(/\s/g, '').split('->');
  if (extra !== undefined || ![...inputs.split(','), output].every((term) => TERM.test(term)))
    invalid(`${quote(equation)} is not an equation such as "ij,jk->ik".`);
  const letters = [...output.replace('...', '')];
  if (new Set(letters).size < letters.length || letters.some((letter) => !inputs.includes(letter)))
    invalid(`the output of ${quote(equation)} repeats a letter, or has one that no input has.`);
  return equation;
}

export const Einsum = form({
  since: 12,
  inputs: [1, Infinity],
  attributes: { equation: mapped(text, checkEquation) },
  lower: (g, inputs, { equation }) => g.einsum(equation, ...inputs),
});
