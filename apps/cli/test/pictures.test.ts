import sharp from 'sharp';
import { describe, expect, test } from 'vitest';
import { expectMistake, folderWith, heddle, heddleJson } from './support/heddle.js';
import { echo, port } from './support/models.js';

const picture = (pixels, width, channels) =>
  sharp(pixels, { raw: { width, height: pixels.length / width / channels, channels } });
/** Two pixels side by side. */
const colours = () => picture(Uint8Array.of(255, 0, 51, 0, 102, 204), 2, 3);
const near = (values) => values.map((value) => expect.closeTo(value, 4));

/** Gives each picture to an input of its own, all in one run, and returns what the model got. */
async function received(cases, flags = []) {
  const files = Object.fromEntries(
    await Promise.all(cases.map(async ([made], i) => [`in ${i}`, await made.toBuffer()])),
  );
  const folder = folderWith({
    ...files,
    'm.onnx': echo(Object.fromEntries(cases.map(([, type], i) => [`x${i}`, type]))),
  });
  const inputs = cases.flatMap((_, i) => ['-i', `x${i}=in ${i}`]);
  const { outputs } = await heddleJson(['run', 'm.onnx', ...inputs, ...flags], folder);
  return outputs.map(({ shape, data }) => [shape, data]);
}

describe.concurrent('a picture', () => {
  test("takes the layout, channels and type of the model's input", async () => {
    const types = [
      port(['n', 3, 'h', 'w']),
      port(['n', 'h', 'w', 3]),
      port([2, 1, 2, 3], 'uint8'),
      port([1, 1, 1, 2]),
      port([4, 'h', 'w']),
    ];
    expect(await received(types.map((type) => [colours().png(), type]))).toEqual([
      [[1, 3, 1, 2], near([1, 0, 0, 0.4, 0.2, 0.8])],
      [[1, 1, 2, 3], near([1, 0, 0.2, 0, 0.4, 0.8])],
      [
        [2, 1, 2, 3],
        [255, 0, 51, 0, 102, 204, 255, 0, 51, 0, 102, 204],
      ],
      [[1, 1, 1, 2], near([0.299 + 0.114 * 0.2, 0.587 * 0.4 + 0.114 * 0.8])],
      [[4, 1, 2], near([1, 0, 0, 0.4, 0.2, 0.8, 1, 1])],
    ]);
  });

  test('may be grey, transparent, 16-bit or on its side', async () => {
    const made = [
      picture(Uint8Array.of(51, 204), 2, 1).toColourspace('b-w').png(),
      picture(Uint8Array.of(0, 0, 0, 0, 255, 0, 0, 255), 2, 4).png(),
      picture(Uint16Array.of(1000, 40000), 2, 1).toColourspace('grey16').png(),
      picture(Uint16Array.of(1000, 2000, 3000, 65535, 0, 0, 0, 0), 2, 4)
        .toColourspace('rgb16')
        .png(),
      sharp(await colours().rotate(-90).png().toBuffer())
        .withMetadata({ orientation: 6 })
        .webp({ lossless: true }),
    ];
    const deep = (values) => values.map((value) => value / 65535);
    expect(await received(made.map((one) => [one, port(['h', 'w', 3])]))).toEqual(
      [
        [0.2, 0.2, 0.2, 0.8, 0.8, 0.8],
        [1, 1, 1, 1, 0, 0],
        deep([1000, 1000, 1000, 40000, 40000, 40000]),
        deep([1000, 2000, 3000, 65535, 65535, 65535]),
        [1, 0, 0.2, 0, 0.4, 0.8],
      ].map((values) => [[1, 2, 3], near(values)]),
    );
  });

  test.for([
    ['--mean 0.5,0.4,0 --std 0.5', [1, -0.8, 0.4, -1, 0, 1.6]],
    ['--bgr --mean 1,2,100', [50, -2, 155, 203, 100, -100]],
    ['--scale 1/51', [5, 0, 1, 0, 2, 4]],
  ])('is normalised by %s', async ([flags, values]) => {
    expect(await received([[colours().png(), port([1, 1, 2, 3])]], [...flags.split(' '), '--layout', 'nhwc'])).toEqual([
      [[1, 1, 2, 3], near(values)],
    ]);
  });

  test.for([
    ['--resize 4x2', [2, 4], [1, 1, 1, 1, 1, 1, 1, 1]],
    ['--resize 3 --fit pad', [3, 3], [0, 0, 0, 1, 1, 1, 0, 0, 0]],
  ])('is resized by %s', async ([flags, shape, values]) => {
    const white = picture(Uint8Array.of(255, 255, 255), 3, 1).png();
    expect(await received([[white, port(['h', 'w'])]], flags.split(' '))).toEqual([[shape, near(values)]]);
  });

  test('of 16 bits is padded with black too', async () => {
    const white = picture(Uint16Array.of(65535, 65535, 65535), 3, 1)
      .toColourspace('grey16')
      .png();
    const [[, values]] = await received([[white, port([3, 3])]], ['--fit', 'pad']);
    expect(values).toEqual(near([0, 0, 0, 1, 1, 1, 0, 0, 0]));
  });

  test('is cropped to its middle by --fit crop', async () => {
    const striped = picture(Uint8Array.of(0, 51, 0), 3, 1).png();
    expect(await received([[striped, port([1, 1, 1, 1])]], ['--fit', 'crop'])).toEqual([[[1, 1, 1, 1], near([0.2])]]);
  });

  test.for([
    [[1, 5, 8, 8], '', /the shape \[1, 5, 8, 8] has no height and width with 1, 3 or 4 channels/],
    [[1, 3, 8, 8], ' --resize 9', /must be 8 wide and 8 high/],
    [[1, 3, 8, 8], ' --mean 1,2', /--mean has 2 values, and the input has 3/],
  ])('for %j is refused with "%s"', async ([shape, flags, message]) => {
    const folder = folderWith({ 'a.png': await colours().png().toBuffer(), 'm.onnx': echo({ x: port(shape) }) });
    expectMistake(await heddle(`run m.onnx -i a.png${flags}`, folder), message);
  });
});
