import { readFileSync } from 'node:fs';
import { Command, CommanderError } from 'commander';
import { addOcrCommand } from './commands/ocr.js';

const { version } = JSON.parse(readFileSync(new URL('../package.json', import.meta.url), 'utf8')) as {
  version: string;
};

const commands = [addOcrCommand];

function complain(message: string): void {
  process.stderr.write(`heddle: ${message.trim().replace(/\s*\n\s*/g, ' ')}\n`);
}

/** Runs the `heddle` command, and gives its exit status. Whatever goes wrong is one line on stderr. */
export async function main(args: readonly string[]): Promise<number> {
  const program = new Command('heddle')
    .description('Runs ONNX models at native speed, and shows where the time and memory went.')
    .version(version)
    .configureOutput({ outputError: (text) => complain(text.replace(/^error: /, '')) })
    .exitOverride();
  for (const addCommand of commands) addCommand(program);
  // A reader that has seen enough, such as `head`, closes the pipe. That is no failure.
  process.stdout.on('error', (error: NodeJS.ErrnoException) => error.code === 'EPIPE' || complain(error.message));
  try {
    await program.parseAsync(args, { from: 'user' });
    return 0;
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode;
    complain(error instanceof Error ? error.message : String(error));
    return 1;
  }
}
