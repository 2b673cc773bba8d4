// The peer: the user's own onnxruntime-node, which only `bench --compare` loads.
import { createRequire } from 'node:module';
import type { InferenceSession, Tensor } from '@heddle/onnx';
import { HeddleError } from '@heddle/types';
import { invalid, messageOf, within } from '../errors.js';
import { userPath } from '../files.js';
import type { StartedModel } from '../model.js';
import { compareOutputs } from './agreement.js';
import { fromPlain, toPlain } from './copy-tensor.js';
import type { RunOnce } from './measure.js';
import type { EngineSetup } from './start.js';

export const PEER = 'onnxruntime-node';

interface PeerModule {
  readonly InferenceSession: typeof InferenceSession;
  readonly Tensor: typeof Tensor;
  readonly env: { readonly versions: { readonly node?: string } };
}

/** On x86 without VNNI, onnxruntime's usual 8-bit products saturate at 16 bits, which ONNX's definition does not. */
const EXACT_PRODUCTS = { extra: { session: { x64quantprecision: '1' } } };
/** A `logSeverityLevel`. At its default level, onnxruntime also logs to stderr each error that it throws. */
const FATAL_ONLY = 4;

const userRequire = (): NodeJS.Require => createRequire(userPath('package.json'));

/** Finds onnxruntime-node as a script in the user's folder would, and returns a function that loads it. */
export function findPeer(): () => PeerModule {
  const require = userRequire();
  try {
    require.resolve(PEER);
  } catch (cause) {
    const message = `--compare needs ${PEER}, which is not installed in ${userPath('.')}. Run: npm install ${PEER}`;
    throw new HeddleError('NOT_FOUND', message, { cause });
  }
  return () => {
    let peer: PeerModule;
    try {
      peer = require(PEER) as PeerModule;
    } catch (cause) {
      throw new HeddleError(
        'UNAVAILABLE',
        `${PEER} is installed, but does not load: ${messageOf(cause).split('\n')[0]}`,
        { cause },
      );
    }
    // Only Heddle's sessions have `runSync`. A project may have installed Heddle under onnxruntime-node's name.
    if (!('runSync' in peer.InferenceSession.prototype)) return peer;
    throw new HeddleError(
      'FAILED_PRECONDITION',
      `This project's ${PEER} is Heddle itself. Compare from a folder that has the real one.`,
    );
  };
}

export interface PeerSession extends AsyncDisposable {
  readonly version: string | undefined;
  /** The greatest difference between its results and Heddle's, as a share of an output's largest value. */
  readonly difference: number;
  readonly run: RunOnce;
  /** How to run it in the same way in a new process. */
  readonly setup: EngineSetup;
}

/** Gives the peer the same model, feeds and thread count, and checks that its results are the same. */
export async function startPeer(
  peer: PeerModule,
  { file, session, feeds, outputs }: StartedModel,
  tolerance: number,
): Promise<PeerSession> {
  const tensors = Object.fromEntries(
    Object.entries(feeds.tensors).map(([name, tensor]) => [name, fromPlain(peer.Tensor, toPlain(tensor))]),
  );
  // onnxruntime-node cannot give sequences or maps.
  const fetches = session.outputMetadata.flatMap(({ name, isTensor }) => (isTensor ? name : []));
  if (fetches.length === 0) invalid(`${PEER} gives only tensors, and none of the model's outputs is one.`);
  const usualOptions = { intraOpNumThreads: session.threads, logSeverityLevel: FATAL_ONLY } as const;
  const start = (options?: InferenceSession.SessionOptions) =>
    within(`${PEER} cannot run the model`, async () => {
      const peerSession = await peer.InferenceSession.create(file, {
        ...usualOptions,
        ...options,
      });
      return {
        peerSession,
        ...compareOutputs(outputs, await peerSession.run(tensors, fetches, { logSeverityLevel: FATAL_ONLY })),
      };
    });

  const usual = await start();
  const { peerSession } = usual;
  const {
    difference,
    text,
    peerSession: checked,
  } = usual.difference <= tolerance ? usual : await start(EXACT_PRODUCTS);
  if (checked !== peerSession) await checked.release();
  if (difference > tolerance) {
    await peerSession.release();
    const advice = difference < Infinity ? ` To time them anyway, raise --tolerance from ${tolerance}.` : '';
    throw new HeddleError('FAILED_PRECONDITION', `Heddle and ${PEER} disagree: ${text}.${advice}`);
  }
  return {
    version: peer.env.versions.node,
    difference,
    run: () => peerSession.run(tensors, fetches),
    setup: { name: PEER, entry: userRequire().resolve(PEER), options: usualOptions, fetches },
    [Symbol.asyncDispose]: () => peerSession.release(),
  };
}
