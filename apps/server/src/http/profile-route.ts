// A profile of the live process, as the HTML report or as a trace for Perfetto.
import { mkdtemp, open, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { enableAsyncContext } from '@heddle/hip-callbacks';
import { startProfile, type Trace } from '@heddle/profiler';
import type { FastifyInstance } from 'fastify';
import { fail, invalid, quote } from '../errors.js';
import { onEnd } from './admission.js';

const LONGEST_SECONDS = 60;
/** The events are objects in memory until the response is made. This many take about 100 MB. */
const MOST_EVENTS = 250_000;

async function record(seconds: number, signal: AbortSignal): Promise<Trace> {
  using _ = enableAsyncContext();
  using profile = startProfile({ limit: MOST_EVENTS });
  await setTimeout(seconds * 1000, undefined, { signal });
  return profile.stop();
}

export function addProfileRoute(app: FastifyInstance): void {
  let isBusy = false;
  app.get<{ Querystring: { seconds?: string; format?: string } }>('/debug/profile', async (request, reply) => {
    const { seconds = '5', format = 'html' } = request.query;
    if (!(Number(seconds) > 0 && Number(seconds) <= LONGEST_SECONDS)) {
      invalid(`seconds must be above 0 and at most ${LONGEST_SECONDS}, not ${quote(seconds)}.`);
    }
    if (format !== 'html' && format !== 'json') invalid(`format must be html or json, not ${quote(format)}.`);
    if (isBusy) fail('UNAVAILABLE', 'Another profile is being taken.');
    const gone = new AbortController();
    onEnd(request.raw, reply.raw, () => gone.abort());
    isBusy = true;
    let folder: string | undefined;
    try {
      const trace = await record(Number(seconds), gone.signal);
      folder = await mkdtemp(join(tmpdir(), 'heddle-profile-'));
      const file = join(folder, 'profile');
      await (format === 'html' ? trace.writeHtml(file) : trace.writeJson(file));
      reply.type(format === 'html' ? 'text/html; charset=utf-8' : 'application/json');
      // An open file can still be read once its folder is gone.
      return (await open(file)).createReadStream();
    } finally {
      if (folder) await rm(folder, { recursive: true, force: true });
      isBusy = false;
    }
  });
}
