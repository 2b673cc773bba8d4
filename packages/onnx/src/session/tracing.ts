import { defineDomain } from '@heddle/hip-callbacks';

/** `load` makes a session, and `run` is one call of it. Each has the model's name as its label. */
export const domain = defineDomain('onnx', ['load', 'run']);
