// The user's own onnxruntime-node, which only `bench --compare` loads.
import { createRequire } from 'node:module';
import type { InferenceSession, Tensor } from '@heddle/onnx';
import { HeddleError } from '@heddle/types';
import { invalid, messageOf, within } from '../errors.js';
import { userPath } from '../files.js';
import type { StartedModel } from '../model.js';
import { compareOutputs } from './agreement.js';
import type { RunOnce } from './measure.js';

export const PEER = 'onnxruntime-node';

interface Peer {
  readonly InferenceSession: typeof InferenceSession;
  readonly Tensor: typeof Tensor;
  readonly env: { readonly versions: { readonly node?: string } };
}

/** On x86 without VNNI, onnxruntime's usual 8-bit products saturate at 16 bits, which ONNX's definition does not. */
const EXACT_PRODUCTS = { extra: { session: { x64quantprecision: '1' } } };
/** Its log would add lines to stderr that say what its errors say. */
const FATAL_ONLY = 4;

/** Finds it as a script in the user's folder would. The function that is returned loads it. */
export function findPeer(): () => Peer {
  const require = createRequire(userPath('package.json'));
  try {
    require.resolve(PEER);
  } catch (cause) {
    const message = `--compare needs ${PEER}, which is not installed in ${userPath('.')}. Run: npm install ${PEER}`;
    throw new HeddleError('NOT_FOUND', message, { cause });
  }
  return () => {
    let peer: Peer;
    try {
      peer = require(PEER) as Peer;
    } catch (cause) {
      throw new HeddleError(
        'UNAVAILABLE',
        `${PEER} is installed, but does not load: ${messageOf(cause).split('\n')[0]}`,
        { cause },
      );
    }
    if (!('runSync' in peer.InferenceSession.prototype)) return peer;
    throw new HeddleError(
      'FAILED_PRECONDITION',
      `This project's ${PEER} is Heddle itself. Compare from a folder that has the real one.`,
    );
  };
}

/** Where the runtime has `Float16Array`, a `Tensor` wraps float16 in one, and onnxruntime-node reads only the bits. */
function toPeer(peer: Peer, { type, data, dims }: Tensor): Tensor {
  const tensor = new peer.Tensor(type, data, dims);
  if (type !== 'float16') return tensor;
  const { buffer, byteOffset, length } = data as Uint16Array;
  return Object.defineProperty(tensor, 'data', { value: new Uint16Array(buffer, byteOffset, length) });
}

export interface Rival extends AsyncDisposable {
  readonly version: string | undefined;
  /** Between its results and Heddle's, as a share of an output's largest value. */
  readonly difference: number;
  readonly run: RunOnce;
}

/** Gives the peer the same model, feeds and thread count, and checks that its results are the same. */
export async function startRival(
  peer: Peer,
  { file, session, feeds, outputs }: StartedModel,
  tolerance: number,
): Promise<Rival> {
  const tensors = Object.fromEntries(
    Object.entries(feeds.tensors).map(([name, tensor]) => [name, toPeer(peer, tensor)]),
  );
  // onnxruntime-node cannot give sequences or maps.
  const fetches = session.outputMetadata.flatMap(({ name, isTensor }) => (isTensor ? name : []));
  if (fetches.length === 0) invalid(`${PEER} gives only tensors, and none of the model's outputs is one.`);
  const start = (options?: InferenceSession.SessionOptions) =>
    within(`${PEER} cannot run the model`, async () => {
      const rival = await peer.InferenceSession.create(file, {
        intraOpNumThreads: session.threads,
        logSeverityLevel: FATAL_ONLY,
        ...options,
      });
      return { rival, ...compareOutputs(outputs, await rival.run(tensors, fetches, { logSeverityLevel: FATAL_ONLY })) };
    });

  const usual = await start();
  const { rival } = usual;
  const { difference, text, rival: checked } = usual.difference <= tolerance ? usual : await start(EXACT_PRODUCTS);
  if (checked !== rival) await checked.release();
  if (difference > tolerance) {
    await rival.release();
    const advice = difference < Infinity ? ` To time them anyway, raise --tolerance from ${tolerance}.` : '';
    throw new HeddleError('FAILED_PRECONDITION', `Heddle and ${PEER} disagree: ${text}.${advice}`);
  }
  return {
    version: peer.env.versions.node,
    difference,
    run: () => rival.run(tensors, fetches),
    [Symbol.asyncDispose]: () => rival.release(),
  };
}
