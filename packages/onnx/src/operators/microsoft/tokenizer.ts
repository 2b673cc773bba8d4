// What scikit-learn's text vectorisers are exported with.
import { invalid } from '../../errors.js';
import { flag, int, mapped, optional, strings, text } from '../attributes.js';
import { runTimeForm } from '../operator.js';
import { given } from '../support/host-tensors.js';
import { padLists, regExpOf, takesText } from '../support/text.js';

export const Tokenizer = runTimeForm({
  since: 1,
  inputs: 1,
  attributes: {
    mark: flag(false),
    mincharnum: int,
    pad_value: text,
    separators: optional(mapped(strings, (patterns) => patterns.map((pattern) => regExpOf(pattern, 'g')))),
    tokenexp: optional(mapped(text, (pattern) => regExpOf(pattern, 'g'))),
  },
  kinds: (kinds) => takesText(kinds, true, true),
  compute(inputs, { mark, mincharnum, pad_value, separators, tokenexp }, _, texts) {
    const [x] = given(inputs);
    // Unlike `split`, this leaves out what a pattern's groups capture. An empty pattern parts all characters.
    const splitAt = (pieces: string[], pattern: RegExp): string[] =>
      pieces.flatMap((piece) => piece.replace(pattern, '\0').split('\0'));
    const tokensOf = (whole: string): string[] =>
      tokenexp
        ? (whole.match(tokenexp) ?? [])
        : (separators ?? invalid('it needs separators or tokenexp.')).reduce(splitAt, [whole]);
    const lists = texts
      .decode(x)
      .map((whole) => tokensOf(whole).filter((token) => [...token].length >= Math.max(mincharnum, 1)));
    const isMarked = mark && lists.some(({ length }) => length > 0);
    return padLists(isMarked ? lists.map((list) => ['\x02', ...list, '\x03']) : lists, x.shape, pad_value, texts);
  },
});
