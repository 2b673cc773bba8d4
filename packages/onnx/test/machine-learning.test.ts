// The operators of ai.onnx.ml, beside onnxruntime-node.
import { describe, expect, test } from 'vitest';
import { InferenceSession, Tensor } from '@heddle/onnx';
import { compare, oneNode, run } from './support/one-node.js';
import { expectClose, f32, i64, random, seeded } from './support/tensors.js';
import { float, model, node } from './support/writer.js';

const floats = (list) => Array.from(list, float);
const strings = (list, dims) => new Tensor('string', list, dims);
const one = (op, inputs, attributes, types, version = 1) =>
  oneNode([`ai.onnx.ml:${op}`, 17, inputs, attributes, types], Infinity, { 'ai.onnx.ml': version });
const agrees = (...parts) =>
  compare(one(...parts), (actual, expected, what) => expectClose(actual, expected, {}, what));

const STEPS = [-1, -0.5, -0, 0, 0.25, 1];
const MODES = ['BRANCH_LEQ', 'BRANCH_LT', 'BRANCH_GTE', 'BRANCH_GT', 'BRANCH_EQ', 'BRANCH_NEQ'];

/** Rows that often lie right on a threshold, or are missing. */
function rows(count, seed = 1) {
  const [next, values] = [seeded(seed), [...STEPS, NaN, 0.1, -2, Infinity, -Infinity, 1e-45]];
  return f32(
    Array.from({ length: 5 * count }, () => values[Math.floor(next() * values.length)]),
    [count, 5],
  );
}

/** The attributes of seeded trees. `targetsOf` gives the targets that a leaf of a tree votes for. */
function forest(prefix, trees, targetsOf, { modes = MODES, low = -1 } = {}) {
  const next = seeded(trees);
  const pick = (list) => list[Math.floor(next() * list.length)];
  const lists = {};
  const add = (entries) => Object.entries(entries).forEach(([name, value]) => (lists[name] ??= []).push(value));
  for (let tree = 0; tree < trees; tree++) {
    for (let id = 0, count = 1; id < count; id++) {
      const isSplit = count < 40 && next() < 0.7;
      add({
        nodes_treeids: tree,
        nodes_nodeids: id,
        nodes_modes: isSplit ? pick(modes) : 'LEAF',
        nodes_featureids: pick([0, 1, 2, 3, 4]),
        nodes_values: float(pick([...STEPS, Infinity, -Infinity])),
        nodes_missing_value_tracks_true: pick([0, 1]),
        nodes_truenodeids: isSplit ? count++ : 0,
        nodes_falsenodeids: isSplit ? count++ : 0,
      });
      for (const target of isSplit ? [] : targetsOf(tree)) {
        const weight = float((low + (1 - low) * next()) / trees);
        add({
          [`${prefix}_treeids`]: tree,
          [`${prefix}_nodeids`]: id,
          [`${prefix}_ids`]: target,
          [`${prefix}_weights`]: weight,
        });
      }
    }
  }
  return lists;
}

describe('tree ensembles', () => {
  test.each([
    ['one target', 1, () => [0], {}],
    ['a tree for each target', 3, (tree) => [tree % 3], { base_values: floats([1, 2, 3]) }],
    ['wide leaves', 11, () => [0, 3, 10], { aggregate_function: 'AVERAGE', post_transform: 'SOFTMAX' }],
    ['the least', 3, () => [0, 2], { aggregate_function: 'MIN', post_transform: 'SOFTMAX_ZERO' }],
    ['the largest', 2, (tree) => [tree % 2], { aggregate_function: 'MAX', post_transform: 'LOGISTIC' }],
  ])('a regressor with %s', (_, n_targets, targetsOf, more) =>
    agrees('TreeEnsembleRegressor', [rows(300)], { ...forest('target', 19, targetsOf), n_targets, ...more }),
  );

  test('a regressor of doubles and of integers', async () => {
    const attributes = { ...forest('target', 9, () => [0], { low: 0.7 }), n_targets: 1, post_transform: 'PROBIT' };
    const doubles = Array.from(rows(40).data, (x, i) => x + (i % 3) * 1e-12);
    await agrees('TreeEnsembleRegressor', [new Tensor('float64', doubles, [40, 5])], attributes, ['float32']);
    await agrees(
      'TreeEnsembleClassifier',
      [i64([0, 1, -1, 2, 0], [1, 5])],
      { ...forest('class', 9, () => [0, 1, 2]), classlabels_int64s: [5, 6, 7] },
      ['int64', 'float32'],
    );
  });

  test.each([
    ['a forest of three classes', ['a', 'b', 'c'], () => [0, 1, 2], { low: 0 }, {}],
    ['a forest of two', [4, 9], () => [0], { low: 0 }, {}],
    [
      'boosting of three',
      [4, 9, 2],
      (tree) => [tree % 3],
      {},
      { post_transform: 'SOFTMAX', base_values: floats([0.1, 0, 0.05]) },
    ],
    ['boosting of two', ['no', 'yes'], () => [0], {}, { post_transform: 'LOGISTIC', base_values: floats([0.05]) }],
    ['raw scores of two', [0, 1], () => [0], {}, {}],
  ])('%s', (_, labels, targetsOf, options, more) => {
    const type = typeof labels[0] === 'string' ? 'string' : 'int64';
    return agrees(
      'TreeEnsembleClassifier',
      [rows(50)],
      { ...forest('class', 12, targetsOf, options), [`classlabels_${type}s`]: labels, ...more },
      [type, 'float32'],
    );
  });

  test('TreeEnsemble tests for membership', () =>
    agrees(
      'TreeEnsemble',
      [
        f32(
          [...rows(100).data].map((x) => (Number.isFinite(x) ? Math.round(x) : NaN)),
          [100, 5],
        ),
      ],
      {
        n_targets: 2,
        tree_roots: [0],
        nodes_modes: new Tensor('uint8', [6, 0, 6]),
        nodes_featureids: [0, 1, 2],
        nodes_splits: f32([0, 0.25, 0]),
        nodes_truenodeids: [1, 0, 2],
        nodes_trueleafs: [0, 1, 1],
        nodes_falsenodeids: [2, 1, 3],
        nodes_falseleafs: [0, 1, 1],
        nodes_missing_value_tracks_true: [1, 0, 0],
        membership_values: f32([1, -1, 0, 5, NaN, -2, NaN]),
        leaf_targetids: [0, 1, 0, 1],
        leaf_weights: f32([1, 2, 3, 4]),
      },
      undefined,
      5,
    ));

  test('a cycle, a missing node and a missing feature are named', async () => {
    const tree = (changes) => {
      const lists = {
        nodes_treeids: [0, 0],
        nodes_nodeids: [0, 1],
        nodes_modes: ['BRANCH_LEQ', 'LEAF'],
        nodes_featureids: [0, 0],
      };
      const links = { nodes_values: floats([0, 0]), nodes_truenodeids: [1, 0], nodes_falsenodeids: [1, 0] };
      return run(...one('TreeEnsembleRegressor', [rows(1)], { ...lists, ...links, ...changes }));
    };
    await expect(tree({ nodes_truenodeids: [0, 0] })).rejects.toThrow('a tree has a cycle');
    await expect(tree({ nodes_truenodeids: [7, 0] })).rejects.toThrow('tree 0 has no node 7');
    await expect(tree({ nodes_featureids: [5, 0] })).rejects.toThrow('feature 5 of 5');
  });

  test('a row gets the same bits in any batch', async () => {
    const attributes = { ...forest('target', 30, () => [0]), n_targets: 1 };
    const nodes = [node('ai.onnx.ml:TreeEnsembleRegressor', ['x'], ['y'], attributes)];
    const ports = { inputs: { x: { type: 'float32', dims: ['n', 5] } }, outputs: { y: { type: 'float32' } } };
    await using session = await InferenceSession.create(model({ domains: { 'ai.onnx.ml': 1 }, nodes, ...ports }));
    const { y } = await session.run({ x: rows(1000) });
    for (const count of [0, 1, 2, 129])
      expect((await session.run({ x: rows(count) })).y.data).toEqual(y.data.slice(0, count));
  });
});

describe('linear models and support vectors', () => {
  const x = random([20, 4]);
  const some = (count, seed) => floats(random([count], { seed, low: -1, high: 1 }).data);
  const classifies = (op, attributes) =>
    agrees(op, [x], attributes, [attributes.classlabels_strings ? 'string' : 'int64', 'float32']);

  test('linear', async () => {
    await agrees('LinearRegressor', [x], { coefficients: some(8), intercepts: some(2), targets: 2 });
    await classifies('LinearClassifier', {
      coefficients: some(12),
      intercepts: some(3),
      classlabels_strings: ['a', 'b', 'c'],
      post_transform: 'SOFTMAX',
    });
    await classifies('LinearClassifier', { coefficients: some(4), intercepts: some(1), classlabels_ints: [3, 8] });
  });

  test.each(['LINEAR', 'POLY', 'RBF', 'SIGMOID'])('a kernel that is %s', async (kernel_type) => {
    const kernel = { kernel_type, kernel_params: floats([0.3, 0.5, 3]), support_vectors: some(28) };
    await agrees('SVMRegressor', [x], { ...kernel, n_supports: 7, coefficients: some(7), rho: some(1) });
    await classifies('SVMClassifier', {
      ...kernel,
      vectors_per_class: [2, 1, 3, 1],
      coefficients: some(21),
      rho: some(6),
      classlabels_ints: [1, 2, 3, 4],
    });
  });

  test.each([[[3, 4]], [[2, 2, 3]]])('probabilities for classes of %j vectors', async (vectors_per_class) => {
    const { length } = vectors_per_class;
    const pairs = (length * (length - 1)) / 2;
    const plain = {
      kernel_type: 'RBF',
      kernel_params: floats([0.2, 0, 0]),
      support_vectors: some(28),
      vectors_per_class,
    };
    const rest = {
      coefficients: some(7 * (length - 1)),
      rho: floats([0.01, -0.02, 0.03].slice(0, pairs)),
      classlabels_strings: ['a', 'b', 'c'].slice(0, length),
    };
    await classifies('SVMClassifier', { ...plain, ...rest });
    await classifies('SVMClassifier', {
      ...plain,
      ...rest,
      prob_a: floats([-9, -4, -6].slice(0, pairs)),
      prob_b: some(pairs),
    });
  });

  test('one class', () =>
    agrees('SVMRegressor', [x], {
      kernel_params: floats([0, 0, 0]),
      coefficients: some(4),
      rho: some(1),
      one_class: 1,
    }));
});

describe('features', () => {
  const x = f32([1, NaN, -3, 0, 0, 0], [2, 3]);
  const words = strings(['b', 'é', 'nobody', 'a'], [2, 2]);
  const many = Array.from({ length: 700 }, (_, i) => (i * 37) % 1009);

  test.each([
    ['Scaler', [i64([1, 2, 3, 4], [2, 2])], { offset: floats([1, 2]), scale: floats([0.5, 3]) }, ['float32']],
    ...['MAX', 'L1', 'L2'].map((norm) => ['Normalizer', [f32([1, 2, -3, 0, 0, 0], [2, 3])], { norm }]),
    ['Binarizer', [random([2, 5])], { threshold: float(0.5) }],
    ['Imputer', [x], { imputed_value_floats: floats([7, 8, 9]), replaced_value_float: float(NaN) }],
    ['Imputer', [i64([1, -1])], { imputed_value_int64s: [5], replaced_value_int64: -1 }],
    ['ArrayFeatureExtractor', [words, i64([1, 1, 0])], {}],
    ['ArrayFeatureExtractor', [f32([1, 2, 3]), i64([2, 0], [2, 1])], {}],
    ['FeatureVectorizer', [x, random([2, 2])], { inputdimensions: [2, 3] }],
    ['OneHotEncoder', [words], { cats_strings: ['a', 'b', 'é'] }, ['float32']],
    ['OneHotEncoder', [i64([3, 2 ** 32 + 3, -1])], { cats_int64s: [-1, 3] }, ['float32']],
    ['CategoryMapper', [words], { cats_strings: ['a', 'b'], cats_int64s: [10, 20] }, ['int64']],
    [
      'CategoryMapper',
      [i64([20, 30])],
      { cats_strings: ['a', 'b'], cats_int64s: [10, 20], default_string: '?' },
      ['string'],
    ],
    ['LabelEncoder', [words], { classes_strings: ['a', 'é'] }, ['int64']],
    ['LabelEncoder', [x], { keys_floats: floats([NaN, 1, 0]), values_strings: ['nan', 'one', 'zero'] }, ['string'], 4],
    [
      'LabelEncoder',
      [i64([0, 37, 1008, -5, 2000, 972, 2 ** 40])],
      { keys_int64s: [...many, 2 ** 40], values_floats: floats([...many, 1]) },
      ['float32'],
      2,
    ],
  ])('%s %#', (...parts) => agrees(...parts));

  test('numbers are not taken for strings', () =>
    expect(
      run(...one('OneHotEncoder', [new Tensor('int32', [0])], { cats_strings: ['a'] }, ['float32'])),
    ).rejects.toThrow('must be a tensor of strings'));

  test('ZipMap gives an object for each row, whatever its keys are', async () => {
    const bytes = model({
      domains: { 'ai.onnx.ml': 1 },
      nodes: [
        node('ai.onnx.ml:ZipMap', ['x'], ['maps'], { classlabels_strings: ['cat', '__proto__'] }),
        node('Identity', ['maps'], ['y']),
      ],
      inputs: { x: { type: 'float32', dims: ['n', 2] } },
      outputs: { y: {} },
    });
    await using session = await InferenceSession.create(bytes);
    const { y } = await session.run({ x: f32([1, 2, 3, 4], [2, 2]) });
    expect(JSON.stringify(y)).toBe('[{"cat":1,"__proto__":2},{"cat":3,"__proto__":4}]');
    expect(session.outputMetadata).toEqual([{ name: 'y', isTensor: false }]);
  });
});
