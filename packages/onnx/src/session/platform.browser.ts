// `env.versions.web` is left unset: transformers.js takes it as a reason to download onnxruntime-web's 28 MB binary.
import { env } from 'onnxruntime-common';
import type * as Node from './platform.js';

export const PROVIDERS: typeof Node.PROVIDERS = ['wasm', 'cpu'];

export const defaultThreads: typeof Node.defaultThreads = () => env.wasm.numThreads ?? 0;
