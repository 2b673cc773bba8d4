// BERT's uncased WordPiece, as a task: a long text is cut up on a worker, and not on the server's event loop.
import { readFileSync } from 'node:fs';

const LONGEST_WORD = 100;

/** By file, in each worker. */
const vocabularies = new Map();

function vocabularyIn(file) {
  if (!vocabularies.has(file)) {
    const pieces = readFileSync(file, 'utf8')
      .replace(/^\ufeff/, '')
      .split(/\r?\n/);
    const ids = new Map(pieces.map((piece, id) => [piece, id]));
    const missing = ['[CLS]', '[SEP]', '[UNK]'].find((piece) => !ids.has(piece));
    if (missing) throw new Error(`${file} has no line ${missing}. Give a WordPiece vocabulary.`);
    vocabularies.set(file, ids);
  }
  return vocabularies.get(file);
}

/** The longest known piece first, then the same for the rest. */
function piecesOf(word, ids) {
  const found = [];
  for (let start = 0, end; start < word.length; start = end) {
    const piece = () => (start > 0 ? '##' : '') + word.slice(start, end);
    for (end = word.length; end > start && !ids.has(piece());) end--;
    if (end === start) return undefined;
    found.push(ids.get(piece()));
  }
  return found;
}

/** The ids of a text's first pieces, `most` in all. */
export function tokenize(vocabularyFile, text, most) {
  const ids = vocabularyIn(vocabularyFile);
  const plain = text
    .toLowerCase()
    .normalize('NFD')
    .replace(/\p{Mn}/gu, '');
  const tokens = [ids.get('[CLS]')];
  for (const [word] of plain.matchAll(/\p{Script=Han}|(?:(?!\p{Script=Han})[\p{L}\p{M}\p{N}])+|\S/gu)) {
    if (tokens.length >= most) break;
    tokens.push(...((word.length <= LONGEST_WORD && piecesOf(word, ids)) || [ids.get('[UNK]')]));
  }
  return [...tokens.slice(0, most - 1), ids.get('[SEP]')];
}
