// Follows overlapping HTTP requests through awaits and tasks to their kernels, and writes a report: node main.js
import { once } from 'node:events';
import { startProfile } from '@heddle/profiler';
import { server } from './server.js';

await once(server.listen(0, '127.0.0.1'), 'listening');
const origin = `http://127.0.0.1:${server.address().port}`;

async function post(route) {
  const response = await fetch(origin + route, { method: 'POST', body: 'the loom weaves every thread '.repeat(200) });
  if (!response.ok) throw new Error(`${route} answered ${response.status}.`);
  return response.json();
}
const postBoth = () => Promise.all([post('/sentiment'), post('/topic')]);

await postBoth(); // The first requests start the workers and compile the models.

// `runtime` records each HTTP request, and `asyncContext` makes it the parent of whatever its handler starts.
// `node --import @heddle/profiler/register` does the same for a whole program.
const profile = startProfile({ runtime: true, asyncContext: true });
await postBoth();
const trace = profile.stop();
server.close();

// An event has a parent, or else a cause if it came through a queue, as a task does.
function print(event, depth = 0) {
  const { domain, op, label, begin, end, thread, correlationId } = event;
  const ms = ((end - begin) / 1e6).toFixed(2).padStart(7);
  console.log(`${ms} ms  ${'  '.repeat(depth)}${domain}.${op} ${label}  [${thread.name}]`);
  for (const child of trace.events) if ((child.causeId || child.parentId) === correlationId) print(child, depth + 1);
}
for (const event of trace.events) if (event.op === 'http.server') print(event);

await trace.writeHtml('report.html');
console.log(`${trace.events.filter(({ op }) => op === 'kernel').length} kernels ran.`);
console.log('Wrote report.html. Click a request in its timeline to see all that the request caused.');
