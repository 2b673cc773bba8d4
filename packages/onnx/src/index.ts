import { env, Tensor } from 'onnxruntime-common';
import { listSupportedBackends } from './session/arguments.js';
import { InferenceSession } from './session/inference-session.js';

export type { Env, OnnxValue, TypedTensor } from 'onnxruntime-common';
export { env, InferenceSession, listSupportedBackends, Tensor };

/** The same names again, for `import ort from`, which onnxruntime-node allows. */
export default { env, InferenceSession, listSupportedBackends, Tensor };
