// Operators that prepare features for a model.
import { dim } from '@heddle/xnn-fusion';
import { isFloat } from '../../element-types.js';
import { invalid } from '../../errors.js';
import { choice, exactInt, exactInts, float, floats, ints, optional } from '../attributes.js';
import { form } from '../operator.js';
import { rowsIn } from '../support/scores.js';
import { sliceAxis } from '../support/shapes.js';

export const Scaler = form({
  since: 1,
  inputs: 1,
  attributes: { offset: optional(floats, [0]), scale: optional(floats, [1]) },
  lower(g, [x], { offset, scale }) {
    const working = x.dtype === 'f64' ? 'f64' : 'f32';
    const [shift, factor] = [offset, scale].map((list) =>
      g.constant(list, list.length === 1 ? [] : undefined, working),
    );
    return g.convert(g.mul(g.sub(g.convert(x, working), shift), factor), 'f32');
  },
});

export const Normalizer = form({
  since: 1,
  inputs: 1,
  attributes: { norm: choice('MAX', 'L1', 'L2') },
  lower(g, [input], { norm }) {
    const [x, keepDims] = [g.convert(input, 'f32'), { keepDims: true }];
    const size =
      norm === 'MAX'
        ? g.reduceMax(x, -1, keepDims)
        : norm === 'L1'
          ? g.reduceSum(g.abs(x), -1, keepDims)
          : g.sqrt(g.reduceSum(g.square(x), -1, keepDims));
    return g.div(x, g.select(g.equal(size, 0), 1, size));
  },
});

export const Binarizer = form({
  since: 1,
  inputs: 1,
  attributes: { threshold: optional(float, 0) },
  lower: (g, [x], { threshold }) =>
    g.convert(g.greater(isFloat(x.dtype) ? x : g.convert(x, 'f64'), threshold), x.dtype),
});

export const Imputer = form({
  since: 1,
  inputs: 1,
  attributes: {
    imputed_value_floats: optional(floats),
    imputed_value_int64s: optional(exactInts),
    replaced_value_float: optional(float, 0),
    replaced_value_int64: optional(exactInt, 0n),
  },
  lower(g, [x], given) {
    const values =
      (isFloat(x.dtype) ? given.imputed_value_floats : given.imputed_value_int64s) ??
      invalid(`it has no values for ${x.dtype}.`);
    const replaced = isFloat(x.dtype) ? given.replaced_value_float : given.replaced_value_int64;
    const isMissing = Number.isNaN(replaced) ? g.isNaN(x) : g.equal(x, replaced);
    return g.select(isMissing, g.constant(values, values.length === 1 ? [] : undefined, x.dtype), x);
  },
});

export const ArrayFeatureExtractor = form({
  since: 1,
  inputs: 2,
  lower: (g, [x, indices]) =>
    g.gather(
      x.dims.length === 1 ? g.reshape(x, [1, ...x.dims]) : x,
      g.reshape(indices, [dim.product(indices.dims)]),
      -1,
    ),
});

/** Each input is cut or filled up to its number of columns. */
export const FeatureVectorizer = form({
  since: 1,
  inputs: [1, Infinity],
  attributes: { inputdimensions: ints },
  lower(g, inputs, { inputdimensions: widths }) {
    if (widths.length !== inputs.length) invalid(`inputdimensions must have ${inputs.length} entries.`);
    const parts = inputs.map((x, i) => {
      const rows = rowsIn(g, x.dims.length > 2 ? g.reshape(x, [x.dims[0], -1]) : x);
      const kept = Math.min(rows.shape[1], widths[i]);
      return g.pad(sliceAxis(g, rows, 1, 0, kept), [
        [0, 0],
        [0, widths[i] - kept],
      ]);
    });
    return g.concatenate(parts, 1);
  },
});
