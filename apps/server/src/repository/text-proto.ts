// Reads protobuf's text format without a schema. The libraries for it need the whole schema, and Triton's has
// hundreds of fields, of which the server reads six.
import { invalid, quote } from '../errors.js';

/** The values of each field, in order. Numbers and names are left as text. */
export type Message = Map<string, (string | Message)[]>;

const MOST_DEPTH = 32;
const TOKEN = /#.*|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|[\w.+-]+|\S/g;
const CLOSERS: Readonly<Record<string, string>> = { '{': '}', '<': '>' };

const isString = (token: string | undefined): token is string => /^["']./s.test(token ?? '');

export function parseTextProto(text: string): Message {
  const tokens = [...text.matchAll(TOKEN)].filter(([token]) => !token.startsWith('#'));
  let at = 0;
  const peek = (): string | undefined => tokens[at]?.[0];
  const accept = (token: string): boolean => peek() === token && ++at > 0;

  function expected(what: string): never {
    const line = text.slice(0, tokens[at]?.index).split('\n').length;
    invalid(`line ${line} has ${at < tokens.length ? quote(peek()) : 'the end of the file'} where ${what} should be.`);
  }

  const word = (what: string): string => (/^[\w.+-]/.test(peek() ?? '') ? tokens[at++][0] : expected(what));

  function value(depth: number): string | Message {
    const opener = Object.keys(CLOSERS).find(accept);
    if (opener) return message(depth + 1, CLOSERS[opener]);
    if (!isString(peek())) return word('a value');
    // Strings side by side are one string.
    let joined = '';
    while (isString(peek())) joined += tokens[at++][0].slice(1, -1).replace(/\\(["'\\])/g, '$1');
    return joined;
  }

  function message(depth: number, closer?: string): Message {
    if (depth > MOST_DEPTH) invalid(`it nests more than ${MOST_DEPTH} deep.`);
    const fields: Message = new Map();
    while (closer ? !accept(closer) : at < tokens.length) {
      const name = word(closer ? `a field or "${closer}"` : 'a field');
      const values = fields.get(name) ?? [];
      fields.set(name, values);
      accept(':');
      if (!accept('[')) values.push(value(depth));
      else {
        while (!accept(']')) {
          values.push(value(depth));
          if (peek() !== ']' && !accept(',')) expected('"," or "]"');
        }
      }
      if (!accept(',')) accept(';');
    }
    return fields;
  }

  return message(0);
}
