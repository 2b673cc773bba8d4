// The process that `isolate()` starts. It prepares one contender, and times it for a turn whenever its parent asks.
import type { Prepared, Reply, Request } from './isolated.js';
import { becomeIdle, type Contender, repeating } from './timing.js';

let contender: Contender;

async function answer(request: Request): Promise<unknown> {
  if ('turnMs' in request) return contender.turn(request.turnMs);
  const { prepare } = (await import(request.module)) as {
    prepare(setup: unknown): Promise<Prepared<unknown> | Contender>;
  };
  const prepared = await prepare(request.setup);
  contender = 'work' in prepared ? repeating(prepared.work) : prepared;
  await becomeIdle();
  return 'facts' in prepared ? prepared.facts : undefined;
}

const reply = (message: Reply): unknown => process.send?.(message);

process.on('disconnect', () => process.exit());
process.on('message', (request: Request) =>
  answer(request).then(
    (value) => reply({ value }),
    ({ message, code }: NodeJS.ErrnoException) => reply({ error: { message, code } }),
  ),
);
