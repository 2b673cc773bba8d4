// JSON takes a millisecond for a few thousand numbers. Large bodies go to the pool, so that health checks never wait.
import { getThreadPool, task } from '@heddle/tasking';
import { fail } from '../errors.js';
import type * as Codec from './codec.js';
import { type InferRequest, readRequest, type RequestRules } from './request.js';
import { type InferResponse, type ResponseBody, writeResponse } from './response.js';

/** Each of these takes about half a millisecond. */
const LARGE_JSON_BYTES = 64 * 1024;
const MANY_ELEMENTS = 4096;
/** A small request can ask for a large answer. At some twenty characters each, more would not fit in a string. */
const MOST_JSON_ELEMENTS = 2 ** 24;

const codecTask = <Name extends keyof typeof Codec>(name: Name) =>
  task<Parameters<(typeof Codec)[Name]>, ReturnType<(typeof Codec)[Name]>>(
    new URL('./codec.js', import.meta.url),
    name,
  );

const [read, write] = [codecTask('read'), codecTask('write')];

/** It takes over the memory of `body`. */
export async function decode(
  body: Uint8Array,
  jsonBytes: number,
  rules: RequestRules,
  signal: AbortSignal,
): Promise<InferRequest> {
  const hasStrings = rules.inputs.some(({ datatype }) => datatype === 'BYTES');
  if ((hasStrings ? body.length : jsonBytes) < LARGE_JSON_BYTES) return readRequest(body, jsonBytes, rules);
  return getThreadPool().run(read, [body, jsonBytes, rules], { signal, transfer: [body.buffer as ArrayBuffer] });
}

export async function encode(response: InferResponse, signal: AbortSignal): Promise<ResponseBody> {
  const inJson = response.outputs.filter(({ isBinary }) => !isBinary);
  const count = inJson.reduce((sum, { data }) => sum + data.length, 0);
  if (count > MOST_JSON_ELEMENTS) {
    fail(
      'RESOURCE_EXHAUSTED',
      `The outputs have ${count} elements, past the limit of ${MOST_JSON_ELEMENTS} for JSON. Ask for them as binary data.`,
    );
  }
  if (count < MANY_ELEMENTS) return writeResponse(response);
  return getThreadPool().run(write, [response], { signal });
}
