import { drain, HeddleError, sameList } from '@heddle/types';
import { checkValue } from '../builder/operands.js';
import * as subgraph from '../builder/subgraph.js';
import type { Explanation } from '../compile/explain.js';
import { type Executable, NO_SYMBOLS } from '../fuse/executable.js';
import type { Built } from '../fuse/fuse-types.js';
import type { FusionOptions } from '../fuse/fusion-options.js';
import { atOnce, type Binding, Fusion } from '../fuse/fusion.js';
import type { Value } from '../graph/node.js';
import { parameter } from '../graph/primitives.js';
import { invalid, showType } from '../graph/shape.js';
import { keptAlive } from '../runtime/lease.js';
import type { Access } from '../runtime/storage.js';
import { Constant, type Tensor } from '../tensors/tensor.js';
import {
  type CheckedOperand,
  checkOperands,
  checkOptions,
  checkSpec,
  type FusionThunkSpec,
  type FusionThunkSpecWithResults,
} from './fusion-spec.js';
import {
  bufferOf,
  type BufferUse,
  checkParams,
  type ExecuteParams,
  showSlice,
  slicesOverlap,
  type Thunk,
  type ThunkInfo,
} from './thunk.js';

/** Which class of thunk this is. */
export type FusionKind = 'xnn-fusion' | 'xnn-dot' | 'xnn-convolution';

/** How many sets of captured constants stay packed. */
const CACHED_CAPTURES = 8;

const race = (a: Access, b: Access): boolean =>
  a.storage === b.storage && Math.max(a.begin, b.begin) < Math.min(a.end, b.end);

/** A subgraph over slices of buffers. It is built and compiled by its first execution. */
export class FusionThunk implements Thunk, Disposable {
  readonly kind: FusionKind = 'xnn-fusion';
  readonly info: ThunkInfo;
  readonly options: FusionOptions;
  readonly #arguments: readonly CheckedOperand[];
  readonly #results: readonly CheckedOperand[];
  readonly #captured: ReadonlySet<number>;
  readonly #build: FusionThunkSpec['build'];
  readonly #fusion: Fusion;

  /** Makes a thunk of the class that it is called on, as `new` does. */
  static create<Spec, Made>(this: new (spec: Spec) => Made, spec: NoInfer<Spec>): Made {
    return new this(spec);
  }

  /** Checks the slices, shapes and captured positions. It does not call the builder. */
  constructor(spec: FusionThunkSpec | FusionThunkSpecWithResults) {
    checkSpec(spec);
    const { info, options = {}, captured = [] } = spec ?? {};
    const { build, buildResults } = (spec ?? {}) as Partial<FusionThunkSpec & FusionThunkSpecWithResults>;
    checkOptions(options);
    if (typeof info?.opName !== 'string') invalid('A thunk needs info: { opName }.');
    if (build && buildResults) invalid('A thunk takes build or buildResults, not both.');
    const builder = buildResults ?? build;
    if (typeof builder !== 'function') invalid('A thunk needs a build function.');
    this.#arguments = checkOperands(spec.arguments, 'argument');
    this.#results = checkOperands(spec.results, 'result');
    if (!Array.isArray(captured)) invalid("A thunk's captured positions must be an array.");
    for (const position of captured) {
      if (Number.isInteger(position) && position >= 0 && position < this.#arguments.length) continue;
      throw new HeddleError(
        'OUT_OF_RANGE',
        `The thunk cannot capture argument ${position}: it has ${this.#arguments.length} arguments.`,
      );
    }
    this.#results.forEach(({ slice }, i) => {
      const other = this.#results.findIndex((result) => slicesOverlap(result.slice, slice));
      if (other >= 0 && other < i) invalid(`The thunk's results ${other} and ${i} overlap.`);
    });
    this.info = Object.freeze({ ...info });
    this.options = Object.freeze({ ...options, useThreadPool: options.useThreadPool ?? true });
    this.#captured = new Set(captured);
    this.#build = buildResults
      ? (g, ...args) => buildResults(g, args, [...this.#results])
      : (builder as FusionThunkSpec['build']);
    this.#fusion = new Fusion(info.opName, options, CACHED_CAPTURES);
  }

  /** A read of each argument, then a write of each result. */
  bufferUses(): BufferUse[] {
    return [
      ...this.#arguments.map(({ slice }) => ({ slice, access: 'read' as const })),
      ...this.#results.map(({ slice }) => ({ slice, access: 'write' as const })),
    ];
  }

  /** Runs on the pool, after any unfinished execution that uses the same bytes in a way that would race. */
  async execute(params: ExecuteParams): Promise<void> {
    checkParams(params);
    const { buffers, pool, signal } = params;
    const [executable, accesses] = this.#prepare(buffers);
    await executable.run(accesses, NO_SYMBOLS, { threads: this.#fusion.threads, pool, signal });
  }

  /** Runs on this thread, with the pool's help. */
  executeSync(params: ExecuteParams): void {
    checkParams(params);
    const { buffers, pool, signal } = params;
    keptAlive.push(buffers);
    try {
      const [executable, accesses] = this.#prepare(buffers);
      executable.runSync(accesses, NO_SYMBOLS, { threads: this.#fusion.threads, pool, signal });
    } finally {
      keptAlive.pop();
    }
  }

  /** Compiles for these buffers without running, and tells the kernels and the memory plan. */
  explain({ buffers }: Pick<ExecuteParams, 'buffers'>): Explanation {
    return this.#prepare(buffers)[0].explain(NO_SYMBOLS);
  }

  /** Its kind and name, any details, and a line for each argument and result. */
  toString(): string {
    const line = (name: string, operand: CheckedOperand): string =>
      `${name}: ${showType(operand)} in ${showSlice(operand.slice)}`;
    return [
      [`${this.kind} ${this.info.opName}`, this.description()].filter(Boolean).join(': '),
      ...this.details(),
      ...this.#arguments.map(
        (operand, i) => line(this.argumentName(i), operand) + (this.#captured.has(i) ? ', captured' : ''),
      ),
      ...this.#results.map((operand, i) => line(this.resultName(i), operand)),
    ].join('\n  ');
  }

  /** Frees its code and packed weights, once the executions under way have finished. */
  dispose(): void {
    this.#fusion.dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  /** What a subclass adds to the first line of `toString()`. */
  protected description(): string {
    return '';
  }

  /** Lines that a subclass adds to `toString()`. */
  protected details(): readonly string[] {
    return [];
  }

  /** What `toString()` and errors call an argument. */
  protected argumentName(index: number): string {
    return `argument ${index}`;
  }

  /** What `toString()` and errors call a result. */
  protected resultName(index: number): string {
    return `result ${index}`;
  }

  /** @internal For a subclass whose builder is its own: finds shape errors now, and not at the first execution. */
  protected checkShapes(): void {
    this.#checkBuilt(
      this.#build(subgraph, ...this.#arguments.map(({ dtype, shape }, i) => parameter(i, { dtype, dims: shape }))),
    );
  }

  #prepare(buffers: ExecuteParams['buffers']): [Executable, Access[]] {
    const { opName } = this.info;
    const accessOf = (buffer: Tensor | Constant, { slice }: CheckedOperand, writes: boolean): Access => ({
      storage: buffer.storage(),
      begin: slice.offset,
      end: slice.offset + slice.size,
      writes,
    });
    const reads: Access[] = [];
    let key = '';
    const bindings = this.#arguments.map((operand, i): Binding => {
      const buffer = bufferOf(buffers, { slice: operand.slice, access: 'read' }, `${opName}: ${this.argumentName(i)}`);
      if (!this.#captured.has(i)) {
        reads.push(accessOf(buffer, operand, false));
        return { type: operand };
      }
      if (!(buffer instanceof Constant))
        invalid(`${opName}: ${this.argumentName(i)} is captured, so its buffer must be made with constant().`);
      key += buffer.storage().key;
      return { type: operand, captured: buffer.storage(), offset: operand.slice.offset };
    });
    const writes = this.#results.map((operand, i) => {
      const buffer = bufferOf(buffers, { slice: operand.slice, access: 'write' }, `${opName}: ${this.resultName(i)}`);
      return accessOf(buffer, operand, true);
    });
    if (writes.some((a) => writes.some((b) => a !== b && race(a, b)))) invalid(`${opName}: two results share memory.`);

    const overlaps = writes.some((write) => reads.some((read) => race(read, write)));
    if (overlaps) key += ' in place';
    const build = atOnce((g, args) => this.#checkBuilt(this.#build(g, ...args)));
    const shapes = this.#arguments.map(({ shape }) => shape);
    keptAlive.push(buffers);
    try {
      const { traced } =
        this.#fusion.find(key, shapes) ?? drain(this.#fusion.trace({ family: key, bindings, build, overlaps }));
      return [traced.executable, [...reads, ...writes]];
    } finally {
      keptAlive.pop();
    }
  }

  #checkBuilt(built: Built): Value[] {
    const { opName } = this.info;
    const values = [built].flat().map((value) => checkValue(value, `The result of ${opName}'s builder`));
    const fits = (value: Value, i: number): boolean =>
      value.dtype === this.#results[i].dtype && sameList(value.shape, this.#results[i].shape);
    if (values.length === this.#results.length && values.every(fits)) return values;
    return invalid(
      `${opName}: the builder made (${values.map(showType).join(', ')}), and the results are (${this.#results.map(showType).join(', ')}).`,
    );
  }
}
