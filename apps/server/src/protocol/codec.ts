// The tasks that read and write large bodies on the pool. Their results move back without a copy.
import { move } from '@heddle/tasking';
import { type InferRequest, readRequest, type RequestRules } from './request.js';
import { type InferResponse, type ResponseBody, writeResponse } from './response.js';
import { buffersOf } from './tensors.js';

export function read(body: Uint8Array, jsonBytes: number, rules: RequestRules): InferRequest {
  const request = readRequest(body, jsonBytes, rules);
  return move(request, buffersOf(request.inputs));
}

export function write(response: InferResponse): ResponseBody {
  const body = writeResponse(response);
  // A small Buffer is a part of memory that others share.
  const whole = body.flatMap(({ buffer, length }) => (length === buffer.byteLength ? [buffer as ArrayBuffer] : []));
  return move(body, [...new Set(whole)]);
}
