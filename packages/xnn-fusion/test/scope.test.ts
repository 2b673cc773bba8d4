import { hostStat } from '@heddle/mem-stats';
import { constant, fuse, scope, tensor } from '@heddle/xnn-fusion';
import { expect, test } from 'vitest';

const double = fuse((g, x) => g.mul(x, 2));
const both = fuse((g, x) => [g.neg(x), g.abs(x)]);

/** Its first element, or that it is disposed. */
function stateOf(x) {
  try {
    return x.read()[0];
  } catch ({ message }) {
    return /has been disposed/.test(message) ? 'disposed' : message;
  }
}

test('a scope frees what it made, but not what it returns or keeps, a constant, or what it was given', () => {
  const [given, out] = [tensor([1]), tensor([0])];
  let made;
  const returned = scope((keep) => {
    made = [tensor([5]), double.runSync([given]), ...both.runSync([given]), keep(tensor([6])), constant([7])];
    double.runSync([given], { out });
    const cyclic = { list: [new Map([[0, double.runSync([made[0]])]])] };
    return Object.assign(cyclic, { cyclic });
  });
  expect(made.map(stateOf)).toEqual(['disposed', 'disposed', 'disposed', 'disposed', 6, 7]);
  expect([given, out, returned.list[0].get(0)].map(stateOf)).toEqual([1, 2, 10]);
});

test('a scope gives its memory back, also if it throws or rejects', async () => {
  double.runSync([1]).dispose();
  const before = hostStat('Allocated').current;
  const fail = () => {
    double.runSync([tensor(1)]);
    throw new Error('failed');
  };
  expect(() => scope(fail)).toThrow('failed');
  await expect(scope(async () => fail(await double.run([1])))).rejects.toThrow('failed');
  expect(hostStat('Allocated').current).toBe(before);
});

test('what an inner scope returns belongs to the outer one, and what it keeps to none', () => {
  let returned, kept;
  scope(() => {
    returned = scope((keep) => ((kept = keep(tensor([2]))), tensor([1])));
    expect(stateOf(returned)).toBe(1);
  });
  expect([returned, kept].map(stateOf)).toEqual(['disposed', 2]);
});

test('asynchronous scopes that overlap each free their own, and nothing of the code around them', async () => {
  const [made, gates] = [[], []];
  const [first, second] = [1, 10].map((value, i) => {
    const gate = new Promise((resolve) => (gates[i] = resolve));
    let arrive;
    const arrived = new Promise((resolve) => (arrive = resolve));
    const result = scope(async () => {
      made[i] = await double.run([await double.run([value])]);
      arrive();
      await gate;
      return double.run([made[i]]);
    });
    return { arrived, result };
  });
  await Promise.all([first.arrived, second.arrived]);
  const outside = tensor([3]);
  gates[0]();
  expect([await first.result, ...made].map(stateOf)).toEqual([8, 'disposed', 40]);
  gates[1]();
  expect([await second.result, made[1], outside].map(stateOf)).toEqual([80, 'disposed', 3]);
});

test('a scope waits for a promise that it returns, and a run that outlives it still gives its result', async () => {
  let input;
  const awaited = scope(() => double.run([(input = tensor([4]))]));
  expect(stateOf(input)).toBe(4);
  expect([await awaited, input].map(stateOf)).toEqual([8, 'disposed']);
  const [outliving] = scope(() => [double.run([tensor([5])])]);
  expect(stateOf(await outliving)).toBe(10);
});
