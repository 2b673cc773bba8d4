import type { Dims } from '../graph/dim.js';
import type { IrOperand, MemoryRef } from '../ir/instructions.js';
import { at, bits, type Int, type KernelBuilder } from '../ir/kernel-builder.js';
import { arithmeticOf } from './arithmetic.js';
import { convert, laneOffsets, lanesFrom, load } from './lanes.js';
import { argsOf, type Expression, type Store, type Term } from './plans.js';

/** One vector's worth of the iteration space. */
export interface Site {
  /** Where each operand's first lane lies. */
  readonly address: (operand: number) => MemoryRef;
  /** The lanes in use. */
  readonly count: Int;
  /** The terms that have been computed here. The kernel fills in the core and the reductions. */
  readonly values: (IrOperand | undefined)[];
}

/** Writes the code of a fused expression, each term at most once for a site. */
export class ExpressionEmitter {
  readonly #k: KernelBuilder;
  readonly #expression: Expression;
  readonly #laneStrides: Dims;
  readonly #uses: number[];

  constructor(k: KernelBuilder, expression: Expression, laneStrides: Dims) {
    this.#k = k;
    this.#expression = expression;
    this.#laneStrides = laneStrides;
    this.#uses = expression.terms.map(() => 0);
    for (const term of expression.terms) for (const arg of argsOf(term)) this.#uses[arg]++;
  }

  value(site: Site, index: number): IrOperand {
    return (site.values[index] ??= this.#compute(site, index));
  }

  load(site: Site, operand: number): IrOperand {
    return arithmeticOf(this.#k).load(
      this.#k,
      site.address(operand),
      this.#expression.operands[operand],
      this.#laneStrides[operand],
      site.count,
    );
  }

  /** Computes every value before the first store, because a store may overwrite what another value reads. */
  store(site: Site, stores: readonly Store[]): void {
    const values = stores.map(({ term }) => this.#k.hold(this.value(site, term)));
    stores.forEach(({ operand }, i) => {
      arithmeticOf(this.#k).store(
        this.#k,
        site.address(operand),
        values[i],
        this.#expression.operands[operand],
        this.#laneStrides[operand],
        site.count,
      );
    });
  }

  #lookUp(site: Site, { operand, indices, stride }: Extract<Term, { kind: 'lookUp' }>): IrOperand {
    const [k, from, laneStride] = [this.#k, site.address(operand), this.#laneStrides[operand]];
    if (this.#laneStrides[indices] === 0) {
      const moved = k.add(from.base, k.scale(k.loadInt(site.address(indices)), stride));
      return load(k, at(moved, from.offset), 'i32', laneStride, site.count);
    }
    const offsets = k.binary('imul', this.load(site, indices), k.splat(stride));
    const inUse = site.count === k.machine.lanes ? offsets : k.select(lanesFrom(k, site.count), bits(0), offsets);
    return k.gather(from, laneStride === 0 ? inUse : k.binary('iadd', inUse, laneOffsets(k, laneStride, site.count)));
  }

  #compute(site: Site, index: number): IrOperand {
    const term = this.#expression.terms[index];
    if (term.kind === 'literal') return bits(term.bits);
    if (term.kind === 'size') return convert(this.#k, this.#k.splat(term.value), 'i32', term.dtype);
    if (term.kind === 'lookUp') return this.#k.hold(this.#lookUp(site, term));
    if (term.kind === 'load') {
      const loaded = this.load(site, term.operand);
      return this.#uses[index] > 1 ? this.#k.hold(loaded) : loaded;
    }
    const args = argsOf(term).map((arg) => this.value(site, arg));
    return term.kind === 'map'
      ? arithmeticOf(this.#k).map(this.#k, term.fn, term.from, term.to, args)
      : this.#k.fma(args[0], args[1], args[2]);
  }
}
