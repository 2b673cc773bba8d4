// A web server on loopback, and a Chromium that can reach nothing else.
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import path from 'node:path';
import puppeteer, { type Browser } from 'puppeteer-core';

export const CHROMIUM = process.env.HEDDLE_CHROMIUM ?? '/usr/bin/chromium';

/** The headers that make a page cross-origin isolated. */
export const ISOLATED = { 'Cross-Origin-Opener-Policy': 'same-origin', 'Cross-Origin-Embedder-Policy': 'require-corp' };

const TYPES: Partial<Record<string, string>> = {
  '': 'text/html',
  '.js': 'text/javascript',
  '.mjs': 'text/javascript',
  '.wasm': 'application/wasm',
};

export interface Site {
  /** Contents by path. `/` is an empty page. */
  readonly files: Readonly<Record<string, string | Uint8Array>>;
  /** Folders by the first part of a path. */
  readonly folders?: Readonly<Record<string, string>>;
  readonly headers?: Readonly<Record<string, string>>;
}

export async function serve({ files, folders = {}, headers }: Site): Promise<{ url: string; close(): void }> {
  const find = async (name: string): Promise<string | Uint8Array | undefined> => {
    const [, first, ...rest] = name.split('/');
    if (name === '/') return '<!doctype html><link rel="icon" href="data:,">';
    return files[name] ?? (folders[first] && readFile(path.join(folders[first], ...rest)).catch(() => undefined));
  };
  const server = createServer(async (request, response) => {
    const { pathname } = new URL(request.url ?? '/', 'http://127.0.0.1');
    const body = await find(pathname);
    const type = TYPES[path.extname(pathname)] ?? 'application/octet-stream';
    const length = Buffer.byteLength(body ?? '');
    response.writeHead(body ? 200 : 404, { ...headers, 'Content-Type': type, 'Content-Length': length }).end(body);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/`,
    close: () => server.close().closeAllConnections(),
  };
}

export const launchChromium = (): Promise<Browser> =>
  puppeteer.launch({
    executablePath: CHROMIUM,
    pipe: true,
    args: ['--no-sandbox', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'],
  });
