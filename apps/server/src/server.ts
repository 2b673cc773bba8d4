// Starts the server, and stops it without losing a request.
import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { HeddleError } from '@heddle/types';
import { fastify, type FastifyInstance } from 'fastify';
import { fail, quote } from './errors.js';
import { Admission } from './http/admission.js';
import { Connections } from './http/connections.js';
import { addMetricsRoute } from './http/metrics-route.js';
import { addProfileRoute } from './http/profile-route.js';
import { addProtocolRoutes, type Service } from './http/protocol-routes.js';
import { refuse } from './http/refusals.js';
import { performWork } from './http/work.js';
import { Catalogue } from './models/catalogue.js';
import { readOptions, type ServerOptions, type Settings } from './options.js';
import { startPool } from './pool/start-pool.js';

/** A request must arrive whole within this time. */
const REQUEST_TIMEOUT_MS = 60_000;
/** The longest name of a model, with each of its characters as three escaped bytes. */
const LONGEST_URL_PART = 255 * 9;

/** A server that is listening, with its models loaded. Disposing of it closes it. */
export interface Server extends AsyncDisposable {
  /** Such as `http://127.0.0.1:8000`. */
  readonly url: string;
  /** Reports not ready, stops listening, answers the open requests and releases the models. Twice is harmless. */
  close(): Promise<void>;
}

function makeApp(service: Service, { endpoints, profiling, meteredDomains }: Settings): FastifyInstance {
  const app = fastify({
    requestTimeout: REQUEST_TIMEOUT_MS,
    // A request that has reached a draining server is served. A refusal would be a lost request.
    return503OnClosing: false,
    frameworkErrors: refuse,
    routerOptions: { ignoreTrailingSlash: true, maxParamLength: LONGEST_URL_PART },
  });
  // Routes read their own bodies. The protocol's clients send any Content-Type, also one that Fastify finds malformed.
  app.addHook('onRequest', ({ raw }, _reply, done) => {
    delete raw.headers['content-type'];
    done();
  });
  app.addContentTypeParser('*', (_request, _body, done) => done(null));
  // A client that asks before it sends its body is told to go on only once it is admitted.
  app.server.on('checkContinue', (request, response) => app.server.emit('request', request, response));
  app.setErrorHandler(refuse);
  app.setNotFoundHandler(({ method, url }) => {
    const extensions = url.startsWith('/v2/') ? " Of Triton's extensions, only binary tensor data is supported." : '';
    const hint = url.endsWith('/infer') && method !== 'POST' ? ' Use POST.' : extensions;
    fail('NOT_FOUND', `There is no route for ${method} ${quote(url)}.${hint}`);
  });
  app.addHook('onSend', (_request, reply, payload, done) => {
    if (service.phase === 'draining') reply.header('connection', 'close');
    done(null, payload);
  });

  addProtocolRoutes(app, service);
  addMetricsRoute(app, service, meteredDomains);
  if (profiling) addProfileRoute(app);
  for (const [label, endpoint] of Object.entries(endpoints)) {
    // Fastify takes a single colon for the start of a parameter.
    app.post(label.replaceAll(':', '::'), async (request, reply) => {
      const value = await performWork(service.admission, request, reply, { label, answer: endpoint });
      return reply.type('application/json').send(JSON.stringify(value ?? null));
    });
  }
  return app;
}

async function listen(app: FastifyInstance, { host, port }: Settings): Promise<string> {
  // For `localhost`, Fastify would open a second server, whose connections nothing here would drain.
  await app.listen({ host: host === 'localhost' ? '127.0.0.1' : host, port }).catch((cause: Error) => {
    throw new HeddleError('UNAVAILABLE', `Cannot listen on ${host}, port ${port}: ${cause.message}.`, { cause });
  });
  const bound = app.server.address() as AddressInfo;
  return `http://${bound.family === 'IPv6' ? `[${bound.address}]` : bound.address}:${bound.port}`;
}

/**
 * Serves models by the Open Inference Protocol. It listens at once, and resolves when the models have loaded.
 *
 * @example
 * const server = await serve({ models: [{ name: 'digits', path: 'mnist.onnx' }], port: 8000 });
 * process.once('SIGTERM', () => server.close());
 */
export async function serve(options: ServerOptions): Promise<Server> {
  const settings = readOptions(options);
  startPool();
  const service: Service = {
    catalogue: new Catalogue(settings.models),
    admission: new Admission(settings),
    maxElements: settings.maxElements,
    phase: 'loading',
  };
  const app = makeApp(service, settings);
  const connections = new Connections(app.server);
  async function stop(timeoutMs: number): Promise<void> {
    for (const { queue } of service.catalogue.loaded) queue.stopWaiting();
    await connections.drain(app.close(), timeoutMs);
    await service.catalogue.release();
  }

  let url: string;
  try {
    url = await listen(app, settings);
    await service.catalogue.load(settings.session);
  } catch (error) {
    await stop(0);
    throw error;
  }
  service.phase = 'ready';

  async function drain(): Promise<void> {
    service.phase = 'draining';
    await sleep(settings.drainDelayMs);
    await connections.acceptWaiting();
    await stop(settings.drainTimeoutMs);
  }
  let closing: Promise<void> | undefined;
  const close = (): Promise<void> => (closing ??= drain());
  return { url, close, [Symbol.asyncDispose]: close };
}
