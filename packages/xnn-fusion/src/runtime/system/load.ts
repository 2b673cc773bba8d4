import { createRequire } from 'node:module';
import type * as Koffi from 'koffi';
import { HOME } from './home.js';
import { bindLinux } from './linux.js';
import { bindMacos } from './macos.js';
import type { System } from './system.js';
import { bindWindows } from './windows.js';

const binders: Partial<Record<string, (koffi: typeof Koffi) => System>> = {
  'linux x64': bindLinux,
  'linux arm64': bindLinux,
  'darwin x64': bindMacos,
  'darwin arm64': bindMacos,
  'win32 x64': bindWindows,
};

let loaded: System | string | undefined;

/** The system, or why native code cannot run here. */
export function loadSystem(): System | string {
  if (loaded) return loaded;
  const platform = `${process.platform} ${process.arch}`;
  const bind = binders[platform];
  if (!bind) return `there is no native code for ${platform}`;
  try {
    return (loaded = bind(createRequire(HOME)('koffi') as typeof Koffi));
  } catch (error) {
    return (loaded = `koffi did not load (${String((error as Error).message).split('\n')[0]})`);
  }
}
