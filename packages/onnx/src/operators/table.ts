// Each domain has a folder of families. What several families share is in `support`.
import * as microsoftActivations from './microsoft/activations.js';
import * as microsoftAttention from './microsoft/attention.js';
import * as microsoftBlockQuantization from './microsoft/block-quantization.js';
import * as microsoftContractions from './microsoft/contractions.js';
import * as microsoftGroupedAttention from './microsoft/grouped-attention.js';
import * as microsoftNormalization from './microsoft/normalization.js';
import * as microsoftQLinear from './microsoft/qlinear.js';
import * as microsoftQuantization from './microsoft/quantization.js';
import * as microsoftTokenizer from './microsoft/tokenizer.js';
import * as mlEncoders from './ml/encoders.js';
import * as mlFeatures from './ml/features.js';
import * as mlLinear from './ml/linear.js';
import * as mlSvm from './ml/svm.js';
import * as mlTrees from './ml/trees.js';
import type { Form, Operator } from './operator.js';
import * as activations from './standard/activations.js';
import * as arithmetic from './standard/arithmetic.js';
import * as attention from './standard/attention.js';
import * as contractions from './standard/contractions.js';
import * as control from './standard/control.js';
import * as determinant from './standard/determinant.js';
import * as einsum from './standard/einsum.js';
import * as indexing from './standard/indexing.js';
import * as linearAttention from './standard/linear-attention.js';
import * as logic from './standard/logic.js';
import * as losses from './standard/losses.js';
import * as movement from './standard/movement.js';
import * as normalization from './standard/normalization.js';
import * as padding from './standard/padding.js';
import * as pooling from './standard/pooling.js';
import * as quantization from './standard/quantization.js';
import * as random from './standard/random.js';
import * as recurrent from './standard/recurrent.js';
import * as reductions from './standard/reductions.js';
import * as regions from './standard/regions.js';
import * as resize from './standard/resize.js';
import * as sampling from './standard/sampling.js';
import * as scanLoop from './standard/scan-loop.js';
import * as scans from './standard/scans.js';
import * as scatters from './standard/scatters.js';
import * as selections from './standard/selections.js';
import * as sequences from './standard/sequences.js';
import * as signal from './standard/signal.js';
import * as strings from './standard/strings.js';
import * as trigonometry from './standard/trigonometry.js';
import * as values from './standard/values.js';

interface Domain {
  /** The newest opset that the forms were checked against. A later one may change what an operator means. */
  readonly newest: number;
  /** Each family is a module that exports operators under their ONNX names, and nothing else. */
  readonly operators: ReadonlyMap<string, readonly Form[]>;
}

const domain = (newest: number, families: readonly Record<string, Operator>[]): Domain => ({
  newest,
  operators: new Map(
    families.flatMap((family) => Object.entries(family)).map(([name, forms]) => [name, [forms].flat()]),
  ),
});

/** Every supported operator, by domain. The standard domain is the empty string. */
export const domains: ReadonlyMap<string, Domain> = new Map([
  [
    '',
    domain(28, [
      activations,
      arithmetic,
      attention,
      contractions,
      control,
      determinant,
      einsum,
      indexing,
      linearAttention,
      logic,
      losses,
      movement,
      normalization,
      padding,
      pooling,
      quantization,
      random,
      recurrent,
      reductions,
      regions,
      resize,
      sampling,
      scanLoop,
      scans,
      scatters,
      selections,
      sequences,
      signal,
      strings,
      trigonometry,
      values,
    ]),
  ],
  [
    'com.microsoft',
    domain(1, [
      microsoftActivations,
      microsoftAttention,
      microsoftBlockQuantization,
      microsoftContractions,
      microsoftGroupedAttention,
      microsoftNormalization,
      microsoftQLinear,
      microsoftQuantization,
      microsoftTokenizer,
    ]),
  ],
  ['ai.onnx.ml', domain(5, [mlEncoders, mlFeatures, mlLinear, mlSvm, mlTrees])],
]);

/** The form that an operator has in an opset, if it is supported. */
export function findForm(domainName: string, opType: string, opset: number): Form | undefined {
  const found = domains.get(domainName);
  if (!found || opset > found.newest) return undefined;
  return found.operators.get(opType)?.findLast(({ since }) => since <= opset);
}
