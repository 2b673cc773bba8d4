// The routes of the Open Inference Protocol: health, metadata and inference.
import { readFileSync } from 'node:fs';
import { Readable } from 'node:stream';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { invalid, quote } from '../errors.js';
import type { Catalogue } from '../models/catalogue.js';
import type { Model } from '../models/model.js';
import { decode, encode } from '../protocol/offload.js';
import type { ResponseBody } from '../protocol/response.js';
import type { Admission } from './admission.js';
import { JSON_LENGTH_HEADER } from './body.js';
import { performWork } from './work.js';

/** The protocol answers "no" to a question about health with a 4xx status. */
const NOT_READY = 400;

/** A larger response is sent part by part, since copying it into one piece would hold up the event loop. */
const MOST_COPIED_BYTES = 2 ** 20;

type ModelRoute = { Params: { name: string; version?: string } };

export interface Service {
  readonly catalogue: Catalogue;
  readonly admission: Admission;
  readonly maxElements: number;
  phase: 'loading' | 'ready' | 'draining';
}

function jsonBytesOf(request: FastifyRequest, body: Buffer): number {
  const header = request.headers[JSON_LENGTH_HEADER];
  if (header === undefined) return body.length;
  return /^\d+$/.test(String(header)) && Number(header) <= body.length
    ? Number(header)
    : invalid(`Inference-Header-Content-Length is ${quote(header)}, and the body has ${body.length} bytes.`);
}

function payloadOf(parts: ResponseBody, reply: FastifyReply): Buffer | Readable {
  if (parts.length === 1) reply.type('application/json');
  else reply.type('application/octet-stream').header(JSON_LENGTH_HEADER, parts[0].length);
  const bytes = parts.reduce((sum, { length }) => sum + length, 0);
  reply.header('content-length', bytes);
  return bytes > MOST_COPIED_BYTES ? Readable.from(parts) : Buffer.concat(parts);
}

function infer({ admission, maxElements }: Service, model: Model, request: FastifyRequest, reply: FastifyReply) {
  async function answer(body: Buffer, signal: AbortSignal): Promise<Buffer | Readable> {
    const rules = { ...model.signature, maxElements };
    const { id, inputs, outputs: wanted } = await decode(body, jsonBytesOf(request, body), rules, signal);
    const names = wanted.map(({ name }) => name);
    const results = await model.queue.submit(inputs, names, signal);
    const outputs = results.map((tensor, i) => ({ ...tensor, isBinary: wanted[i].isBinary }));
    const response = { model: model.name, version: model.version, id, outputs };
    return payloadOf(await encode(response, signal), reply);
  }
  return performWork(admission, request, reply, { label: model.name, answer });
}

export function addProtocolRoutes(app: FastifyInstance, service: Service): void {
  const { catalogue, admission } = service;
  // The bundle lies two folders below the manifest, as this file does.
  const { version } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8')) as {
    version: string;
  };
  const readiness = (reply: FastifyReply, ready: boolean, fields: object): FastifyReply =>
    ready
      ? reply.send({ ...fields, ready })
      : reply.code(NOT_READY).send({ ...fields, ready, error: `The server is ${service.phase}.` });

  app.get('/v2', () => ({ name: 'heddle', version, extensions: ['binary_tensor_data'] }));
  app.get('/v2/health/live', () => ({ live: true }));
  app.get('/v2/health/ready', (_, reply) => readiness(reply, service.phase === 'ready', {}));
  app.get('/health', (_, reply) =>
    readiness(reply, service.phase === 'ready', { openRequests: admission.openRequests }),
  );

  for (const path of ['/v2/models/:name', '/v2/models/:name/versions/:version']) {
    app.get<ModelRoute>(path, ({ params: { name, version } }) => ({
      name,
      versions: catalogue.versionsOf(name),
      platform: 'onnx_onnxv1',
      ...catalogue.get(name, version).signature,
    }));
    app.get<ModelRoute>(`${path}/ready`, ({ params: { name, version } }, reply) =>
      readiness(reply, catalogue.find(name, version) !== undefined && service.phase !== 'draining', { name }),
    );
    app.post<ModelRoute>(`${path}/infer`, (request, reply) =>
      infer(service, catalogue.get(request.params.name, request.params.version), request, reply),
    );
  }
}
