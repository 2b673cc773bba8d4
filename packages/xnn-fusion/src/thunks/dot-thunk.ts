import { optionChecker } from '@heddle/types';
import { checkFlag, type FusionOptions } from '../fuse/fusion-options.js';
import type { ThunkOperand } from './fusion-spec.js';
import { type FusionKind, FusionThunk } from './fusion-thunk.js';
import type { ThunkInfo } from './thunk.js';
import { widenFor } from './widen.js';

/** What a `DotThunk` is made from. */
export interface DotThunkSpec {
  readonly info: ThunkInfo;
  readonly options?: FusionOptions;
  /** [...batch, m, k]. The two sides' batch axes broadcast. */
  readonly lhs: ThunkOperand;
  /** [...batch, k, n]. */
  readonly rhs: ThunkOperand;
  /** [...batch, m, n], of the operands' type. It may be f32 for 16-bit floats, and is i32 for narrow integers. */
  readonly result: ThunkOperand;
  /** Whether the left side is stored as [...batch, k, m]. */
  readonly transposeLhs?: boolean;
  /** Whether the right side is stored as [...batch, n, k]. */
  readonly transposeRhs?: boolean;
  /** Packs the right side once. Its buffer must be a constant. */
  readonly captureRhs?: boolean;
}

const checkSpec = optionChecker<DotThunkSpec>('DotThunk', {
  info: true,
  options: true,
  lhs: true,
  rhs: true,
  result: true,
  transposeLhs: true,
  transposeRhs: true,
  captureRhs: true,
});

/** A batched matrix product. Shapes that do not fit are refused when it is made. */
export class DotThunk extends FusionThunk {
  override readonly kind: FusionKind = 'xnn-dot';
  readonly #description: string;

  constructor(spec: DotThunkSpec) {
    checkSpec(spec);
    const { info, options, lhs, rhs, result, transposeLhs, transposeRhs, captureRhs } = spec ?? {};
    const transposeA = checkFlag(transposeLhs, 'transposeLhs');
    const transposeB = checkFlag(transposeRhs, 'transposeRhs');
    const resultType = { ...result };
    super({
      info,
      options,
      arguments: [lhs, rhs],
      results: [result],
      captured: checkFlag(captureRhs, 'captureRhs') ? [1] : [],
      build: (g, a, b) => g.dot(widenFor(g, a, resultType), widenFor(g, b, resultType), { transposeA, transposeB }),
    });
    this.#description = `${transposeA ? 'transposed ' : ''}lhs x ${transposeB ? 'transposed ' : ''}rhs`;
    this.checkShapes();
  }

  protected override description(): string {
    return this.#description;
  }

  protected override argumentName(index: number): string {
    return index === 0 ? 'lhs' : 'rhs';
  }

  protected override resultName(): string {
    return 'result';
  }
}
