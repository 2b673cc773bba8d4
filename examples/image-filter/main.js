// Finds the edges in a picture with a parallel loop over its rows: node main.js PICTURE EDGES.png
import { getThreadPool } from '@heddle/tasking';
import sharp from 'sharp';

const [from, to] = process.argv.slice(2);
if (!to) {
  console.error('Usage: node main.js PICTURE EDGES.png');
  process.exit(2);
}

const grey = sharp(from).autoOrient().flatten({ background: 'white' }).toColourspace('b-w');
const { data, info } = await grey.raw({ depth: 'uchar' }).toBuffer({ resolveWithObject: true });
const { width, height } = info;

// The workers get these two once, and then only ranges of rows travel.
const [pixels, edges] = [0, 1].map(() => new Uint8Array(new SharedArrayBuffer(width * height)));
pixels.set(data);

const pool = getThreadPool();
const filters = await pool.load(new URL('./filters.js', import.meta.url));
const loop = await pool.loop(filters.sobel, [pixels, edges, width]);
await loop.run(height, { grain: 8 }); // runSync() would make this thread one of the workers
loop.dispose();

await sharp(Buffer.from(edges), { raw: { width, height, channels: 1 } }).toFile(to);
console.log(`Wrote ${to}: ${width}x${height}, on up to ${pool.size} threads`);
