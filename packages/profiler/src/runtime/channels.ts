// Turns the messages of Node's own diagnostics channels into calls of the domain `node`.
import type { ChildProcess } from 'node:child_process';
import type { EventEmitter } from 'node:events';
import type { ClientRequest, IncomingMessage, Server, ServerResponse } from 'node:http';
import type { Worker } from 'node:worker_threads';
import { isAsyncContextEnabled, runWithCorrelationId, type Scope } from '@heddle/hip-callbacks';
import { nodeDomain } from './domain.js';
import { bindRequest } from './request-context.js';

/** The parts of undici's request object that its channels document. */
interface FetchRequest {
  readonly method: string;
  readonly origin: string | URL;
  readonly path: string;
}

interface ServerMessage {
  readonly server: Server;
  readonly request: IncomingMessage;
  readonly response: ServerResponse;
}

interface OpenRequest {
  readonly scope: Scope;
  status?: number;
}

/** Keyed by Node's or undici's request object, since all that later messages share with the first is that object. */
const openRequests = new WeakMap<object, OpenRequest>();

/** A query or a URL's user part often holds secrets, and would give every request a row of its own. */
const publicPart = (url: string): string => url.replace(/[?#].*/s, '').replace(/(?<=^\w+:\/\/)[^/]*@/, '');

/** A segment of a path that is a number, a UUID or a long hexadecimal key. The look-behind passes over a URL's host. */
const ID_SEGMENT = /(?<!:\/)\/(?:\d+|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|[\da-f]{16,})(?=\/|$)/gi;

function beginRequest(op: 'http.server' | 'http.client' | 'fetch', method: string, url: string): OpenRequest {
  const path = publicPart(url);
  // The requests of one route share a label, so that they have one row in the report and one series in the metrics.
  const route = path.replace(ID_SEGMENT, '/:id');
  const metadataAtEnd = () => ({ status: open.status, path: route === path ? undefined : path });
  const open: OpenRequest = {
    scope: nodeDomain.scope(op, { label: `${method} ${route}`, async: true, metadataAtEnd }),
  };
  return open;
}

function endRequest({ scope, status = 0 }: OpenRequest, isComplete: boolean): void {
  if (!isComplete) scope.fail(new Error('The connection closed before the response was complete.'));
  else if (status >= 500) scope.fail(new Error(`The response has the status ${status}.`));
  else scope.end();
}

function onServerRequest({ server, request, response }: ServerMessage): void {
  // A request has no parent. The context here may be that of the call to `listen()`.
  const open = runWithCorrelationId(0, () => beginRequest('http.server', request.method ?? '', request.url ?? ''));
  const end = (isComplete: boolean): void => {
    if (response.headersSent) open.status = response.statusCode;
    endRequest(open, isComplete);
  };
  // These come first, because a program's own listener may stop the profile or exit.
  response.prependOnceListener('finish', () => end(true)).prependOnceListener('close', () => end(false));
  if (isAsyncContextEnabled()) bindRequest(server, request, response, open.scope.correlationId);
}

function onClientRequest({ request }: { request: ClientRequest }): void {
  if (openRequests.has(request)) return;
  const host = String(request.getHeader('host') ?? request.host);
  const url = request.path.startsWith('/') ? `${request.protocol}//${host}${request.path}` : request.path;
  const open = beginRequest('http.client', request.method, url);
  openRequests.set(request, open);
  // An upgrade, or a response that came before the request was all sent, ends here too. `res` is Node's own field.
  request.prependOnceListener('close', () => {
    const { res } = request as { res?: IncomingMessage | null };
    open.status = res?.statusCode;
    endRequest(open, res?.complete === true);
  });
}

/** Despite its channel's name, this comes when the response's headers have arrived. */
function onClientResponse({ request, response }: { request: ClientRequest; response: IncomingMessage }): void {
  const open = openRequests.get(request);
  if (!open) return;
  open.status = response.statusCode;
  response.prependOnceListener('end', () => endRequest(open, true));
}

function onFetch({ request }: { request: FetchRequest }): void {
  const origin = String(request.origin).replace(/\/$/, '');
  openRequests.set(request, beginRequest('fetch', request.method, `${origin}${request.path}`));
}

function onFetchHeaders({ request, response }: { request: FetchRequest; response: { statusCode: number } }): void {
  const open = openRequests.get(request);
  if (open) open.status = response.statusCode;
}

function onFetchEnd({ request }: { request: FetchRequest }): void {
  const open = openRequests.get(request);
  if (open) endRequest(open, true);
}

function onFetchError({ request, error }: { request: FetchRequest; error: unknown }): void {
  openRequests.get(request)?.scope.fail(error);
}

/** A Worker often outlives the profile, so the call is its start-up. It has no parent, since a pool's Worker serves all. */
function onWorker({ worker }: { worker: Worker }): void {
  const scope = runWithCorrelationId(0, () => nodeDomain.scope('worker', { label: 'start a Worker', async: true }));
  worker.prependOnceListener('online', () => scope.end());
  (worker as EventEmitter).prependOnceListener('exit', () => scope.fail(new Error('The Worker ended as it started.')));
}

/** The message comes before the child knows its command, so the command is in the metadata and not in the label. */
function onChildProcess({ process: child }: { process: ChildProcess }): void {
  const scope = nodeDomain.scope('child-process', {
    async: true,
    metadataAtEnd: () => ({ file: child.spawnfile, exitCode: child.exitCode, signal: child.signalCode }),
  });
  child.prependOnceListener('close', (code) => (code === 0 ? scope.end() : scope.fail(new Error('The child failed.'))));
}

const SUBSCRIBERS: Readonly<Record<string, (message: never) => void>> = {
  'http.server.request.start': onServerRequest,
  // Older versions of Node.js have only `start`, which comes later: when the whole request is handed to a socket.
  'http.client.request.created': onClientRequest,
  'http.client.request.start': onClientRequest,
  'http.client.response.finish': onClientResponse,
  'undici:request:create': onFetch,
  'undici:request:headers': onFetchHeaders,
  'undici:request:trailers': onFetchEnd,
  'undici:request:error': onFetchError,
  worker_threads: onWorker,
  child_process: onChildProcess,
};

/** Traces this thread's requests, Workers and child processes, until the function that it returns is called. */
export function traceChannels(): () => void {
  const { channel } = process.getBuiltinModule('node:diagnostics_channel');
  // The closure keeps the channels alive. Node holds them weakly, and would drop their subscribers with them.
  const links = Object.entries(SUBSCRIBERS).map(([name, subscriber]) => ({
    source: channel(name),
    subscriber: subscriber as (message: unknown) => void,
  }));
  for (const { source, subscriber } of links) source.subscribe(subscriber);
  return () => links.forEach(({ source, subscriber }) => source.unsubscribe(subscriber));
}
