// The script of a browser's Workers. The build puts it into the package as text, so that there is no file to host.
import { HeddleError } from '@heddle/types';
import { clientOf } from './heap-client.js';
import { joinPoolLoop } from './pool-loop.browser.js';
import { runStep } from './run-step.js';
import { checkFault } from './run.js';
import type { Answer, Request, Setup } from './web-worker-messages.js';

declare const self: { onmessage: (event: { data: never }) => void; postMessage(answer: Answer): void };

function drive({ memory, stop }: Setup, { address, frame, threads, from, heapBytes }: Request): Answer {
  try {
    const client = clientOf(memory);
    client.reach(heapBytes);
    const run = { program: client.programAt(address), address, frame, threads };
    for (let index = from; index < run.program.steps.length && !Atomics.load(stop, 0);) {
      index = runStep(client, run, index, undefined);
      checkFault(client, run, index - 1);
    }
    return null;
  } catch (error) {
    return error instanceof HeddleError
      ? { code: error.code, message: error.message }
      : { code: 'INTERNAL', message: String(error) };
  }
}

self.onmessage = ({ data: setup }: { data: Setup }) => {
  const loop = joinPoolLoop(clientOf(setup.memory), setup.loop);
  if (setup.thread > 0) loop.help(setup.thread);
  self.onmessage = ({ data }) => self.postMessage(drive(setup, data));
  self.postMessage(null);
};
