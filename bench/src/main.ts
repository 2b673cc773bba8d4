import { describeMachine } from './harness/machine.js';
import { readOptions, usage } from './options.js';
import { suites } from './suites/table.js';

async function main(): Promise<void> {
  const options = readOptions(process.argv.slice(2));
  if (options.help) return console.log(usage(suites));
  const unknown = options.suites.find((name) => !suites.some((suite) => suite.name === name));
  if (unknown) throw new Error(`There is no suite "${unknown}". Use ${suites.map(({ name }) => name).join(', ')}.`);

  const named = suites.filter(({ name }) => options.suites.length === 0 || options.suites.includes(name));
  const isChosen = (name: string): boolean =>
    options.only.length === 0 || options.only.some((part) => name.includes(part));
  const chosen = named.filter((suite) => suite.cases.some(isChosen));
  if (chosen.length === 0) {
    throw new Error(
      `No case matches ${options.only.join(', ')}. Use ${named.flatMap(({ cases }) => cases).join(', ')}.`,
    );
  }
  console.log(describeMachine());
  for (const suite of chosen) {
    console.log(`\n## ${suite.name}: ${suite.description}`);
    if (!(await suite.run(suite.cases.filter(isChosen), options))) process.exitCode = 1;
  }
}

main().catch((error: Error) => {
  console.error(`bench: ${error.message}`);
  process.exitCode = 1;
});
