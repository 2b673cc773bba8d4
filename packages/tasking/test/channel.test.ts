import { MessageChannel } from 'node:worker_threads';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { channelMemory, ChannelReader, ChannelWriter } from '../dist/shared/channel.js';
import { decode, encode } from '../dist/shared/codec.js';

function channel(slots) {
  const { port1, port2 } = new MessageChannel();
  const memory = channelMemory(slots);
  return [new ChannelWriter({ memory, port: port1 }), new ChannelReader({ memory, port: port2 })];
}

test('a value arrives as structuredClone would give it', () => {
  const [writer, reader] = channel(4);
  const send = (value) => {
    writer.write(0, 1, 0, value);
    reader.next();
    return reader.take();
  };
  const values = fc.anything({ withBigInt: true, withMap: true, withSparseArray: true, stringUnit: 'binary' });
  fc.assert(
    fc.property(values, (value) => void expect(send(value)).toStrictEqual(structuredClone(value))),
    { seed: 1, numRuns: 2000 },
  );
  const shared = {};
  const [a, b] = send([shared, shared]);
  expect(a).toBe(b);
  expect(send(Object.assign([1], { extra: 2 })).extra).toBe(2);
  expect(Object.keys(send(JSON.parse('{"__proto__":1}')))).toEqual(['__proto__']);
  expect(send([-0, NaN, 2 ** 31, '\ud800'])).toEqual([-0, NaN, 2 ** 31, '\ud800']);
  for (let length = 100; length < 130; length++)
    expect(send(['x'.repeat(length), 0.5])).toEqual(['x'.repeat(length), 0.5]);
});

test('records keep their order through the ring, the port and overflow', () => {
  const steps = fc.array(fc.constantFrom('small', 'large', 'read'), { maxLength: 80, size: 'max' });
  const ordered = fc.property(steps, (list) => {
    const [writer, reader] = channel(2);
    const [sent, got] = [[], []];
    const read = () => reader.next() && got.push([reader.id, reader.take()]);
    list.forEach((step, i) => {
      if (step === 'read') return read();
      sent.push([i + 1, step === 'small' ? i : new Set([i])]);
      writer.write(0, i + 1, 0, sent.at(-1)[1]);
    });
    while (read());
    expect(got).toEqual(sent);
  });
  fc.assert(ordered, { seed: 1 });
});

test('a record is claimed by the reader or taken back by the writer, never both', () => {
  const [writer, reader] = channel(4);
  writer.write(0, 1);
  writer.write(0, 2);
  expect([reader.next(), reader.claimed, writer.revoke(0, 1)]).toEqual([true, true, false]);
  expect([writer.revoke(1, 2), reader.next(), reader.claimed]).toEqual([true, true, false]);
});

test('keys that share a place in the cache of keys are told apart', () => {
  const words = new Int32Array(64);
  // There are more keys of one length than places, and the second round finds the cache full.
  for (let i = 0; i < 2000; i++) {
    const value = { [`key${1000 + (i % 1000)}`]: i, '': 0, same: 'text' };
    expect(encode(words, 0, words.length, value)).toBe(true);
    expect(decode(words, 0)).toEqual(value);
  }
});
