import { optionChecker } from '@heddle/types';
import type { Dim } from '../graph/dim.js';
import { makeNode, type Node, type Value } from '../graph/node.js';
import { scatter, zeros } from '../graph/primitives.js';
import { equalLists, isAtLeast } from '../graph/scope.js';
import { invalid, showShape, showType } from '../graph/shape.js';
import { checkSize, checkValue } from './operands.js';

/** What a loop's body gives. */
export interface Trip {
  /** The states for the next trip. Each has the type and shape that it came with. */
  readonly states: readonly Value[];
  /** Values to keep from every trip. */
  readonly collected?: readonly Value[];
}

/** Options of `loop`. */
export interface LoopOptions {
  /** The position of a state that is one `bool`. The loop ends early when a trip would start with it false. */
  condition?: number;
}

/** What `loop` gives. */
export interface LoopResult {
  /** The states after the last trip. */
  readonly states: Value[];
  /** Each collected value as [limit, ...its shape], with zeros for the trips that were not taken. */
  readonly collected: Value[];
  /** How many trips were taken, as an i32 scalar. */
  readonly trips: Value<'i32'>;
}

const MOST_TRIPS = 2 ** 31 - 1;

let lastLoop = 0;
/** The trip of the loop whose body is being built. */
let enclosing: Node | undefined;

function buildBody(trip: Node, states: readonly Node[], body: (trip: Value, states: Value[]) => Trip): Required<Trip> {
  const outer = enclosing;
  enclosing = trip;
  try {
    const built = body(trip, [...states]);
    if (built?.states?.length !== states.length)
      invalid(`loop: the body must return { states } with ${states.length} values.`);
    built.states.forEach((next, i) => {
      if (checkValue(next, 'loop').dtype === states[i].dtype && equalLists(next.dims, states[i].dims)) return;
      invalid(
        `loop: state ${i} is ${states[i].dtype}${showShape(states[i].dims)}, and the body makes it ${next.dtype}${showShape(next.dims)}.`,
      );
    });
    return { states: built.states, collected: (built.collected ?? []).map((x) => checkValue(x, 'loop')) };
  } finally {
    enclosing = outer;
  }
}

const checkLoopOptions = optionChecker<LoopOptions>('loop', { condition: true });

/**
 * Repeats some work up to `limit` times, inside the compiled program. `body` is called once, with the number of the trip
 * as an i32 scalar and the states that it starts from. It may use other values too, and what depends only on those is
 * computed once. A value made from the trip or a state leaves the loop only through what the body returns.
 */
export function loop(
  limit: Dim,
  initial: readonly Value[],
  body: (trip: Value, states: Value[]) => Trip,
  options: LoopOptions = {},
): LoopResult {
  checkLoopOptions(options);
  const { condition } = options;
  const count = checkSize(limit, 'loop: the limit');
  if (!isAtLeast(MOST_TRIPS, count)) invalid(`loop: the limit must be at most ${MOST_TRIPS}.`);
  if (!Array.isArray(initial) || typeof body !== 'function')
    invalid('loop: pass a limit, an array of states and a function.');
  const trip = makeNode({ kind: 'trip', loop: ++lastLoop, limit: count }, enclosing ? [enclosing] : [], 'i32', []);
  const stateOf = (x: Node, index: number): Node => makeNode({ kind: 'state', index }, [trip, x], x.dtype, x.dims);
  const states = initial.map((x, i) => stateOf(checkValue(x, 'loop'), i));
  const flag =
    condition === undefined ? undefined : (states[condition] ?? invalid(`loop: there is no state ${condition}.`));
  if (flag && (flag.dtype !== 'bool' || flag.dims.some((size) => size !== 1))) {
    invalid(`loop: the condition must be one bool, not ${showType(flag)}.`);
  }

  const built = buildBody(trip, states, body);
  // What is collected is one more state, of which each trip fills a row.
  const tables = built.collected.map(({ dtype, dims }, i) =>
    stateOf(zeros({ dtype, dims: [count, ...dims] }), states.length + i),
  );
  const filled = tables.map((table, i) => (count === 0 ? table : scatter(table, trip, built.collected[i], 'copy')));
  const all = [...states, ...tables];
  const trips = makeNode({ kind: 'loop', condition }, [trip, ...all, ...built.states, ...filled], 'i32', []);
  const outcomes = all.map(({ dtype, dims }, index) => makeNode({ kind: 'outcome', index }, [trips], dtype, dims));
  return { states: outcomes.slice(0, states.length), collected: outcomes.slice(states.length), trips };
}
