import { existsSync, readdirSync } from 'node:fs';
import path from 'node:path';

export const NO_OPENVINO =
  'OpenVINO is left out. Install it as bench/README.md says, and set OPENVINO_PREFIX to that environment.';

/** OpenVINO's C library, and the environment variables that a process needs to load it. */
export function findOpenVino(): { library: string; env: Record<string, string> } | undefined {
  const folder = process.env.OPENVINO_PREFIX && path.join(process.env.OPENVINO_PREFIX, 'lib');
  const name = folder && existsSync(folder) && readdirSync(folder).find((file) => file.startsWith('libopenvino_c.so'));
  // OpenVINO was built against a newer C++ library than the one that Node.js would load, so its own is loaded first.
  return name
    ? { library: path.join(folder, name), env: { LD_PRELOAD: path.join(folder, 'libstdc++.so.6') } }
    : undefined;
}
