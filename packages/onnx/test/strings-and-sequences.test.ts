import { describe, expect, test } from 'vitest';
import { InferenceSession, Tensor } from '@heddle/onnx';
import { explainModel } from '@heddle/onnx/tools';
import { compare, oneNode, run } from './support/one-node.js';
import { bool, expectClose, f32, i64, random } from './support/tensors.js';
import { float, graph, model, node, stored } from './support/writer.js';

const strings = (list, dims) => new Tensor('string', list, dims);
const agrees = (made) => compare(made, (actual, expected, what) => expectClose(actual, expected, {}, what));

describe('strings', () => {
  const words = strings(['The', 'café', '', 'a  b c ', '😀', 'the'], [2, 3]);
  const tokenizer = { mark: 0, mincharnum: 1, pad_value: '#' };
  const grams = {
    min_gram_length: 1,
    max_gram_length: 2,
    max_skip_count: 1,
    ngram_counts: [0, 2],
    ngram_indexes: [2, 0, 1, 3],
  };

  test.each([
    ['Gather', 13, [words, i64([2, 0])], { axis: 1 }],
    ['Concat', 13, [words, strings(['x', 'The', 'y'], [1, 3])], { axis: 0 }],
    ['Where', 16, [bool([true, false, true]), words, strings(['other'])], {}, ['string']],
    ['Equal', 19, [words, strings(['the', 'café', 'x'])], {}, ['bool']],
    ['Cast', 13, [f32([1.5, 0.1, 1e-7, 123456789, -Infinity, NaN, 100])], { to: 8 }, ['string']],
    ['Cast', 13, [i64([-3, 2 ** 50])], { to: 8 }, ['string']],
    ['Cast', 13, [strings(['1e-3', '-INF', 'NaN', '42'])], { to: 1 }, ['float32']],
    ['Cast', 13, [strings(['9007199254740993', '-7'])], { to: 7 }, ['int64']],
    ['StringConcat', 20, [words, strings(['!', '?'], [2, 1])]],
    ['StringSplit', 20, [words], { maxsplit: 1 }, ['string', 'int64']],
    ['StringSplit', 20, [words], { delimiter: ' ' }, ['string', 'int64']],
    ['RegexFullMatch', 20, [words], { pattern: '(?i)the|\\pL+\\-?' }, ['bool']],
    [
      'StringNormalizer',
      10,
      [strings(['The', 'Cat', 'the'])],
      { stopwords: ['the'], case_change_action: 'UPPER', locale: 'C' },
    ],
    ['com.microsoft:Tokenizer', 13, [strings(['one, two 3', 'x'])], { ...tokenizer, tokenexp: '[a-z0-9]+', mark: 1 }],
    [
      'com.microsoft:Tokenizer',
      13,
      [strings(['one, two 3', 'x'])],
      { ...tokenizer, separators: [' ', ','], mincharnum: 2 },
    ],
    ['com.microsoft:Tokenizer', 13, [strings(['né', 'x'])], { ...tokenizer, separators: [''] }],
    ...['TF', 'IDF', 'TFIDF'].map((mode) => [
      'TfIdfVectorizer',
      9,
      [strings([...'abxbabba'], [2, 4])],
      { ...grams, mode, pool_strings: [...'ababbb'], weights: [0.5, 2, 3, 4].map(float) },
      ['float32'],
    ]),
  ])('%s %# agrees with onnxruntime', (...parts) => agrees(oneNode(parts)));

  test('runs that overlap keep their own strings, beside those of the model', async () => {
    const bytes = model({
      nodes: [node('Concat', ['stored', 'x'], ['y'], { axis: 0 })],
      initializers: [stored('stored', strings(['kept']))],
      inputs: { x: { type: 'string', dims: [1] } },
      outputs: { y: { type: 'string' } },
    });
    await using session = await InferenceSession.create(bytes);
    const results = await Promise.all(['a', 'kept', 'b'].map((word) => session.run({ x: strings([word]) })));
    expect(results.map(({ y }) => y.data.join())).toEqual(['kept,a', 'kept,kept', 'kept,b']);
    await expect(session.run({ x: new Tensor('int32', [0]) })).rejects.toThrow('must be a Tensor of string');
  });

  test('arithmetic on strings is refused, and so is a cast of a word', async () => {
    await expect(run(...oneNode(['Add', 14, [words, words]]))).rejects.toThrow(
      'Add node "make_y0": it cannot take strings',
    );
    await expect(run(...oneNode(['Cast', 13, [words], { to: 1 }, ['float32']]))).rejects.toThrow(
      '"The" is not a number',
    );
  });
});

describe('sequences and optionals', () => {
  const x = random([4, 3]);
  const of = (nodes, feeds = { x }, more = {}) => [
    model({ nodes, inputs: feeds, outputs: { y: { type: 'float32' } }, ...more }),
    feeds,
  ];
  const constant = (name, value) => node('Constant', [], [name], { value });

  test('a tensor that is split and joined again needs no step in JavaScript', async () => {
    const made = of([
      constant('last', i64(-1)),
      constant('first', i64(0)),
      node('SplitToSequence', ['x'], ['parts'], { axis: 1, keepdims: 0 }),
      node('SequenceAt', ['parts', 'last'], ['a']),
      node('SequenceAt', ['parts', 'first'], ['b']),
      node('SequenceConstruct', ['a'], ['one']),
      node('SequenceInsert', ['one', 'b'], ['two']),
      node('ConcatFromSequence', ['two'], ['y'], { axis: -1, new_axis: 1 }),
    ]);
    await agrees(made);
    expect((await explainModel(...made)).map(({ kind }) => kind)).toEqual(['compiled']);
  });

  test('a loop collects into a sequence, and a branch picks one', () => {
    const list = { type: 'float32', within: ['sequence'] };
    const body = graph({
      nodes: [
        node('Gather', ['x', 'i'], ['row']),
        node('SequenceInsert', ['before', 'row', 'zero'], ['after']),
        node('Identity', ['on'], ['still']),
      ],
      inputs: { i: { type: 'int64', dims: [] }, on: { type: 'bool', dims: [] }, before: list },
      outputs: { still: { type: 'bool', dims: [] }, after: list },
    });
    const branch = (op) => graph({ nodes: [node(op, ['rows'], [op])], outputs: { [op]: list } });
    return agrees(
      of(
        [
          constant('zero', i64(0)),
          constant('trips', i64(3)),
          node('SequenceEmpty', [], ['none']),
          node('Loop', ['trips', 'flag', 'none'], ['rows'], { body }),
          node('If', ['flag'], ['picked'], { then_branch: branch('Identity'), else_branch: branch('SequenceErase') }),
          node('ConcatFromSequence', ['picked'], ['y'], { axis: 0 }),
        ],
        { x, flag: bool(true) },
      ),
    );
  });

  test('a sequence is an array of tensors, and an absent optional is null', async () => {
    const port = { type: 'float32', within: ['optional', 'sequence'] };
    const nodes = [node('Identity', ['x'], ['y']), node('OptionalHasElement', ['x'], ['has'])];
    await using session = await InferenceSession.create(
      model({ nodes, inputs: { x: port }, outputs: { y: port, has: { type: 'bool' } } }),
    );
    const { y, has } = session.runSync({ x: [x, f32([1])] });
    expect([y.map(({ data }) => data), has.data[0]]).toEqual([[x.data, Float32Array.of(1)], 1]);
    expect(y[0].data.buffer).not.toBe(x.data.buffer);
    expect(await session.run({})).toMatchObject({ y: null, has: { data: Uint8Array.of(0) } });
    await expect(session.run({ x })).rejects.toThrow('must be an array of Tensors');
  });

  test('a position outside a sequence is named', () =>
    expect(
      run(
        ...of([constant('at', i64(4)), node('SplitToSequence', ['x'], ['s']), node('SequenceAt', ['s', 'at'], ['y'])]),
      ),
    ).rejects.toThrow('no position 4 in a sequence of 4'));
});
