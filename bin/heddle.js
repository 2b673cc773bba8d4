#!/usr/bin/env node
import { existsSync } from 'node:fs';

if (existsSync(new URL('../node_modules/@heddle/cli/dist', import.meta.url))) {
  await import('@heddle/cli/bin/heddle.js');
} else {
  console.error(
    'heddle: Heddle was not built, because it was installed from git with --ignore-scripts. Install it without that ' +
      'flag, or from tarballs, as its README shows.',
  );
  process.exitCode = 1;
}
