import { optionChecker } from '@heddle/types';
import type { ConvolutionOptions, TransposedConvolutionOptions } from '../builder/contractions.js';
import { checkFlag, type FusionOptions } from '../fuse/fusion-options.js';
import { invalid } from '../graph/shape.js';
import type { ThunkOperand } from './fusion-spec.js';
import { type FusionKind, FusionThunk } from './fusion-thunk.js';
import type { ThunkInfo } from './thunk.js';
import { widenFor } from './widen.js';

/** What a `ConvolutionThunk` is made from. */
export interface ConvolutionThunkSpec extends ConvolutionOptions {
  readonly info: ThunkInfo;
  readonly options?: FusionOptions;
  /** [batch, ...spatial, channels], with 1 to 3 spatial axes. */
  readonly input: ThunkOperand;
  /** [...window, channels / groups, outputs]. */
  readonly filter: ThunkOperand;
  /** [batch, ...spatial, outputs], of the operands' type. It may be f32 for 16-bit floats, and is i32 for narrow integers. */
  readonly result: ThunkOperand;
  /** Makes it a transposed convolution, whose `padding` is cut from the result. */
  readonly transposed?: boolean;
  /** Positions to add at the end of each spatial axis of a transposed convolution's result. */
  readonly outputPadding?: readonly number[];
  /** Packs the filter once. Its buffer must be a constant. */
  readonly captureFilter?: boolean;
}

const checkSpec = optionChecker<ConvolutionThunkSpec>('ConvolutionThunk', {
  info: true,
  options: true,
  input: true,
  filter: true,
  result: true,
  strides: true,
  dilations: true,
  padding: true,
  groups: true,
  transposed: true,
  outputPadding: true,
  captureFilter: true,
});

/** A channels-last convolution, plain or transposed. Shapes that do not fit are refused when it is made. */
export class ConvolutionThunk extends FusionThunk {
  override readonly kind: FusionKind = 'xnn-convolution';
  readonly #description: string;
  readonly #details: readonly string[];

  constructor(spec: ConvolutionThunkSpec) {
    checkSpec(spec);
    const { info, options, input, filter, result, transposed, captureFilter } = spec ?? {};
    const { strides, dilations, padding, groups, outputPadding } = spec ?? {};
    if (!checkFlag(transposed, 'transposed') && outputPadding !== undefined)
      invalid('outputPadding belongs to a transposed convolution. Set transposed, or leave it out.');
    // The graph is built later, so it must not see what the caller does to the spec meanwhile.
    const window = structuredClone({ strides, dilations, padding, groups, outputPadding });
    const resultType = { ...result };
    super({
      info,
      options,
      arguments: [input, filter],
      results: [result],
      captured: checkFlag(captureFilter, 'captureFilter') ? [1] : [],
      build: (g, x, w) =>
        transposed
          ? g.transposedConvolution(
              widenFor(g, x, resultType),
              widenFor(g, w, resultType),
              window as TransposedConvolutionOptions,
            )
          : g.convolution(widenFor(g, x, resultType), widenFor(g, w, resultType), window),
    });
    this.checkShapes();
    this.#description = `${input.shape.length - 2}-D${transposed ? ', transposed' : ''}`;
    this.#details = Object.entries(window)
      .filter(([, value]) => value !== undefined)
      .map(([name, value]) => `${name}: ${JSON.stringify(value)}`);
  }

  protected override description(): string {
    return this.#description;
  }

  protected override details(): readonly string[] {
    return this.#details;
  }

  protected override argumentName(index: number): string {
    return index === 0 ? 'input' : 'filter';
  }

  protected override resultName(): string {
    return 'result';
  }
}
