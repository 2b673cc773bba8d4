// What differs between onnxruntime-node's interface and onnxruntime-web's.
import { env } from 'onnxruntime-common';

/** The execution providers that stand for this engine. */
export const PROVIDERS: readonly string[] = ['cpu'];

/** The threads of a session that does not set `intraOpNumThreads`. 0 is every core. */
export const defaultThreads = (): number => 0;

// Clients read this to learn which release of the API they have. It stays configurable, because an onnxruntime-node
// that shares this `env` defines it too, and would throw otherwise.
if (env.versions.node === undefined) {
  Object.defineProperty(env.versions, 'node', { value: env.versions.common, enumerable: true, configurable: true });
}
