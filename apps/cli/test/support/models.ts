import { Tensor } from '@heddle/onnx';
import { graph, model, node, stored } from '../../../../packages/onnx/test/support/writer.js';

export { model, node, stored };

export const port = (dims, type = 'float32') => ({ type, dims });

/** A model that gives back each input, as an output of the same name with `_out` added. */
export const echo = (inputs) =>
  model({
    nodes: Object.keys(inputs).map((name) => node('Identity', [name], [`${name}_out`])),
    inputs,
    outputs: Object.fromEntries(Object.entries(inputs).map(([name, type]) => [`${name}_out`, type])),
  });

const weights = (rows, columns) =>
  new Tensor(
    'float32',
    Float32Array.from({ length: rows * columns }, (_, i) => Math.sin(i)),
    [rows, columns],
  );

/** Two layers of 64 by 64, with a node whose name is too long for any table. */
export const LONG_NAME = `/encoder${'/block'.repeat(30)}/hidden`;
export const layers = model({
  nodes: [node('MatMul', ['x', 'w'], [LONG_NAME]), node('Relu', [LONG_NAME], ['r']), node('MatMul', ['r', 'w'], ['y'])],
  inputs: { x: port(['batch', 64]) },
  outputs: { y: port(['batch', 64]) },
  initializers: [stored('w', weights(64, 64))],
});

const branch = (op) => graph({ nodes: [node(op, ['rate'], [op])], outputs: { [op]: port([], 'int64') } });

/** It looks tokens up in a table of 50 rows, and gives back its inputs: the rate negated, unless it is 22050. */
export const tokens = model({
  nodes: [
    node('Gather', ['table', 'a'], ['vectors']),
    node('Identity', ['a'], ['a_out']),
    node('Identity', ['b'], ['b_out']),
    node('Equal', ['rate', 'usual'], ['isUsual']),
    node('If', ['isUsual'], ['rate_out'], { then_branch: branch('Abs'), else_branch: branch('Neg') }),
  ],
  inputs: { a: port(['batch', 'length'], 'int64'), b: port(['batch', 'length'], 'int64'), rate: port([], 'int64') },
  outputs: {
    a_out: port(undefined, 'int64'),
    b_out: port(undefined, 'int64'),
    rate_out: port([], 'int64'),
    vectors: port(undefined),
  },
  initializers: [stored('table', weights(50, 2)), stored('usual', new Tensor('int64', [22050n], []))],
});
