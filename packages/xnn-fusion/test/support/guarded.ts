import { FusionThunk, tensor } from '@heddle/xnn-fusion';

/** A NaN as a float and -1 as an integer, so that a stray read spoils a result as surely as a stray write shows. */
const POISON = 0xff;
const GUARD_BYTES = 136;

/** Runs a graph with every argument and result between poisoned zones of one buffer, on poisoned scratch. */
export function runGuarded({ inputs, build, expected }, options) {
  let end = GUARD_BYTES;
  const operandOf = ({ data, shape, dtype }) => {
    const slice = { index: 0, offset: end, size: data.byteLength };
    end += Math.ceil(data.byteLength / 8) * 8 + GUARD_BYTES;
    return { slice, shape, dtype };
  };
  const [args, results] = [inputs.map(operandOf), expected.map(operandOf)];
  const before = new Uint8Array(end).fill(POISON);
  inputs.forEach(({ data }, i) => before.set(new Uint8Array(data.buffer), args[i].slice.offset));

  using buffer = tensor(before);
  using thunk = FusionThunk.create({ info: { opName: 'guarded' }, options, arguments: args, results, build });
  const explanation = thunk.explain({ buffers: [buffer] });
  tensor(new Uint8Array(explanation.scratchBytes + explanation.weightBytes + 2 ** 15).fill(POISON)).dispose();
  thunk.executeSync({ buffers: [buffer] });

  const after = buffer.read();
  const outputs = results.map(({ slice: { offset, size } }, i) => {
    const output = new expected[i].data.constructor(after.buffer.slice(offset, offset + size));
    after.fill(POISON, offset, offset + size);
    return output;
  });
  return { outputs, explanation, isIntact: Buffer.compare(after, before) === 0 };
}
