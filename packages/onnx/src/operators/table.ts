import * as activations from './activations.js';
import * as arithmetic from './arithmetic.js';
import * as attention from './attention.js';
import * as contractions from './contractions.js';
import * as control from './control.js';
import * as indexing from './indexing.js';
import * as linearAttention from './linear-attention.js';
import * as logic from './logic.js';
import * as microsoftAttention from './microsoft-attention.js';
import * as microsoftQuantization from './microsoft-quantization.js';
import * as movement from './movement.js';
import * as normalization from './normalization.js';
import type { Form, Operator } from './operator.js';
import * as pooling from './pooling.js';
import * as regions from './regions.js';
import * as selections from './selections.js';
import * as scatters from './scatters.js';
import * as sampling from './sampling.js';
import * as padding from './padding.js';
import * as resize from './resize.js';
import * as quantization from './quantization.js';
import * as recurrent from './recurrent.js';
import * as random from './random.js';
import * as reductions from './reductions.js';
import * as simplifiedNormalization from './simplified-normalization.js';
import * as determinant from './determinant.js';
import * as einsum from './einsum.js';
import * as losses from './losses.js';
import * as scans from './scans.js';
import * as signal from './signal.js';
import * as trigonometry from './trigonometry.js';
import * as values from './values.js';

interface Domain {
  /** The newest opset that the forms were checked against. A later one may change what an operator means. */
  readonly newest: number;
  /** Each family is a module that exports operators under their ONNX names, and nothing else. */
  readonly operators: ReadonlyMap<string, Operator>;
}

const domain = (newest: number, families: readonly Record<string, Operator>[]): Domain => ({
  newest,
  operators: new Map(families.flatMap((family) => Object.entries(family))),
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
      indexing,
      linearAttention,
      logic,
      movement,
      normalization,
      pooling,
      regions,
      selections,
      scatters,
      sampling,
      padding,
      resize,
      quantization,
      recurrent,
      random,
      reductions,
      simplifiedNormalization.standard,
      determinant,
      einsum,
      losses,
      scans,
      signal,
      trigonometry,
      values,
    ]),
  ],
  ['com.microsoft', domain(1, [microsoftAttention, microsoftQuantization, simplifiedNormalization.microsoft])],
]);

/** The form that an operator has in an opset, if it is supported. */
export function findForm(domainName: string, opType: string, opset: number): Form | undefined {
  const found = domains.get(domainName);
  if (!found || opset > found.newest) return undefined;
  return [found.operators.get(opType) ?? []].flat().findLast(({ since }) => since <= opset);
}
