import { parseArgs } from 'node:util';

/** What the command line asks for. An empty list leaves the choice to each suite. */
export interface Options {
  readonly help: boolean;
  readonly suites: readonly string[];
  readonly only: readonly string[];
  readonly threads: readonly number[];
  readonly targets: readonly string[];
  /** The peers to leave out. */
  readonly without: readonly string[];
  /** How many turns each contender gets, and how long a turn lasts. */
  readonly rounds: number;
  readonly turnMs: number;
  /** `rounds`, if the command line gives it. A suite whose turns take seconds has a smaller default. */
  readonly chosenRounds: number | undefined;
  /** Where the models suite draws its ratios. */
  readonly chart: string | undefined;
}

const PEERS = ['onnxruntime-node', 'onnxruntime-web', 'openvino', 'xnnpack', 'piscina', 'tinypool'];

export const usage = (
  suites: readonly { name: string; description: string }[],
): string => `Usage: npm run bench -- [suite...] [options]

Suites (default: all)
${suites.map(({ name, description }) => `  ${name.padEnd(16)}${description}`).join('\n')}

Options (a list is separated by commas)
  --only LIST     the cases whose names contain one of these
  --threads LIST  thread counts
  --target LIST   targets, such as avx2 or wasm; "native" is the best for this CPU
  --without LIST  peers to leave out: ${PEERS.join(', ')}, or "peers" for all
  --rounds N      turns for each contender (default: 7, and 3 for jobs, browser and sizes)
  --turn MS       the length of a turn (default: 150)
  --chart FILE    draw the models' speed ratios as an SVG picture`;

function count(text: string, flag: string): number {
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new Error(`--${flag} takes whole numbers of at least 1, not "${text}".`);
}

export function readOptions(args: string[]): Options {
  const list = { type: 'string', multiple: true } as const;
  const { values, positionals } = parseArgs({
    args,
    allowPositionals: true,
    options: {
      help: { type: 'boolean', short: 'h', default: false },
      only: list,
      threads: list,
      target: list,
      without: list,
      rounds: { type: 'string' },
      turn: { type: 'string', default: '150' },
      chart: { type: 'string' },
    },
  });
  const items = (given: string[] = []): string[] => given.flatMap((text) => text.split(','));
  const without = items(values.without).flatMap((name) => (name === 'peers' ? PEERS : name));
  const unknown = without.find((name) => !PEERS.includes(name));
  if (unknown !== undefined) throw new Error(`There is no peer "${unknown}". Use ${PEERS.join(', ')} or peers.`);
  const chosenRounds = values.rounds === undefined ? undefined : count(values.rounds, 'rounds');
  return {
    help: values.help,
    suites: positionals,
    only: items(values.only),
    threads: items(values.threads).map((text) => count(text, 'threads')),
    targets: items(values.target),
    without,
    rounds: chosenRounds ?? 7,
    chosenRounds,
    turnMs: count(values.turn, 'turn'),
    chart: values.chart,
  };
}
