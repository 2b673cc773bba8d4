import { readFileSync } from 'node:fs';
import { Command, CommanderError } from 'commander';
import { addCommands } from './commands.js';
import { messageOf, tell } from './errors.js';

const { version } = JSON.parse(readFileSync(new URL('../package.json', import.meta.url), 'utf8')) as {
  version: string;
};

/** Runs the `heddle` command, and gives its exit status. Whatever goes wrong is one line on stderr. */
export async function main(args: readonly string[]): Promise<number> {
  const program = new Command('heddle')
    .description('Runs ONNX models at native speed, and shows where the time and memory went.')
    .option('--json', 'print the result as JSON')
    .version(args.includes('--json') ? JSON.stringify({ version }) : version)
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ outputError: (text) => tell(text.replace(/^error: /, '')) })
    .exitOverride();
  addCommands(program);
  process.stdout.on('error', (error: NodeJS.ErrnoException) => {
    // A reader that has seen enough, such as `head`, closes the pipe. That is no failure.
    if (error.code === 'EPIPE') return;
    tell(`Cannot print the result: ${error.message}.`);
    process.exit(1);
  });
  try {
    await program.parseAsync(args, { from: 'user' });
    return 0;
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode;
    tell(messageOf(error));
    return 1;
  }
}
