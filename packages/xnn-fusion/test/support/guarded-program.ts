// Compiles a builder for symbolic sizes, and runs that one program with a poisoned zone around every buffer that it uses.
import { arrayOf, bytesOf, drain } from '@heddle/types';
import * as g from '../../dist/builder/subgraph.js';
import { compile } from '../../dist/compile/compile.js';
import { load } from '../../dist/compile/load.js';
import { plus, roundUp, valueOf } from '../../dist/graph/dim.js';
import { parameter } from '../../dist/graph/primitives.js';
import { resolve, Scope, withScope } from '../../dist/graph/scope.js';
import { specialise } from '../../dist/graph/specialise.js';
import { drive } from '../../dist/runtime/driver.js';
import { clientOf } from '../../dist/runtime/heap-client.js';
import { addressOf, getHeap } from '../../dist/runtime/heap.js';
import { openFrame } from '../../dist/runtime/frame.js';
import { frameScratch } from '../../dist/runtime/program.js';
import { selectTarget, targetNamed } from '../../dist/targets/targets.js';
import { sizeOf } from './random.js';

const POISON = 0xff;
const GUARD_BYTES = 192;

/** An arena in which nothing shares memory, and a zone lies before and after each buffer. */
function spreadOut({ offsets: packed }) {
  const offsets = new Map();
  let bytes = GUARD_BYTES;
  for (const buffer of packed.keys()) {
    offsets.set(buffer, bytes);
    bytes = plus(bytes, plus(roundUp(buffer.bytes, 64), GUARD_BYTES));
  }
  return { bytes, offsets };
}

/** Whether all but these [offset, length] ranges is still poison. It poisons them. */
function isIntact(bytes, ranges) {
  for (const [offset, length] of ranges) bytes.fill(POISON, offset, offset + length);
  return bytes.every((byte) => byte === POISON);
}

/** `types` are { dtype, dims }, and `example` is a value for each of their symbols. */
export function compileGuarded(build, types, example, { target, ...options }) {
  const scope = new Scope(example);
  const results = withScope(scope, () => specialise(build(g, ...types.map((type, i) => parameter(i, type))), resolve));
  const settings = {
    name: 'guarded',
    target: targetNamed(selectTarget(target).name),
    parameters: types.length,
    ...options,
  };
  const compiled = drain(compile(results, settings, example));
  const arena = spreadOut(compiled.arena);
  const releases = [];
  const { loaded } = drain(load({ ...compiled, arena }, (release) => releases.push(release)));
  const heap = getHeap();

  function run(symbols, inputs) {
    const lengths = results.map(
      ({ dtype, dims }) => bytesOf(dtype) * sizeOf(dims.map((size) => valueOf(size, symbols))),
    );
    let end = GUARD_BYTES;
    const ranges = [...inputs.map(({ data }) => data.byteLength), ...lengths].map((length) => {
      const offset = end;
      end += 8 * Math.ceil(length / 8) + GUARD_BYTES;
      return [offset, length];
    });
    using block = heap.allocate(end, 'guarded');
    const externals = heap.bytes(addressOf(block), end).fill(POISON);
    inputs.forEach(({ data }, i) => externals.set(new Uint8Array(data.buffer), ranges[i][0]));

    const sized = loaded.sized(symbols);
    using frame = openFrame(
      sized,
      ranges.map(([offset]) => addressOf(block) + offset),
    );
    const scratch = heap.bytes(addressOf(frame) + frameScratch(sized.program), sized.scratchBytes).fill(POISON);
    drive(clientOf(heap.memory), { ...sized, frame: addressOf(frame), threads: options.threads });

    const copies = ranges.map(([offset, length]) => externals.slice(offset, offset + length));
    const buffers = [...arena.offsets].map(([{ bytes }, offset]) =>
      [offset, bytes].map((size) => valueOf(size, symbols)),
    );
    return {
      outputs: results.map(({ dtype }, i) => new (arrayOf(dtype))(copies[inputs.length + i].buffer)),
      isIntact:
        inputs.every(({ data }, i) => Buffer.from(data.buffer).equals(copies[i])) &&
        isIntact(externals, ranges) &&
        isIntact(scratch, buffers),
    };
  }

  return {
    run,
    kernels: loaded.sized(example).program.steps.map(({ name }) => name),
    serves: (symbols) => scope.admits(symbols) && compiled.scope.admits(symbols),
    [Symbol.dispose]: () => releases.forEach((release) => release()),
  };
}
