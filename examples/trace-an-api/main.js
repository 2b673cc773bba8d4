// Traces two APIs that know nothing of Heddle, and writes a report: node main.js [FOLDER]
import * as fsPromises from 'node:fs/promises';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { defineDomain, domainOf, Phase, traceObject } from '@heddle/hip-callbacks';
import { span, startProfile } from '@heddle/profiler';
import sharp from 'sharp';

// traceObject() takes every method of an object at once.
const fs = traceObject(fsPromises, 'fs');

// wrap() takes one function, and can give its calls a label and numbers.
const pictures = defineDomain('sharp', ['metadata'], { attributes: { metadata: ['bytes'] } });
const measure = pictures.wrap(
  'metadata',
  (_name, bytes) => sharp(bytes).metadata(),
  (name, bytes) => ({ label: name, attributes: [bytes.length] }),
);

// A callback hears each call as it happens. This one logs failures, without a change to the code that makes them.
domainOf(fs).setCallback('readFile', ({ phase, failed, args, error }) => {
  if (phase === Phase.EXIT && failed) console.log(`readFile(${path.basename(args[0])}) failed with ${error.code}`);
});

async function listPictures(folder) {
  await fs.readFile(path.join(folder, '.pictureignore')).catch(() => {});
  for (const name of (await fs.readdir(folder)).filter((name) => /\.(png|jpe?g|svg|webp)$/i.test(name))) {
    const { width, height } = await measure(name, await fs.readFile(path.join(folder, name)));
    console.log(`${name} is ${width}x${height}`);
  }
}

// A profile records every domain, on every thread.
const profile = startProfile();
await span('list pictures', () =>
  listPictures(process.argv[2] ?? fileURLToPath(new URL('../../docs', import.meta.url))),
);
const trace = profile.stop();

for (const { domain, op, label = '', count, wallNs } of trace.totals()) {
  console.log(`${(wallNs / 1e6).toFixed(2).padStart(8)} ms  ${count} x ${domain}.${op} ${label}`);
}
await trace.writeHtml('report.html');
console.log('Wrote report.html');
