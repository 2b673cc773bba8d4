// Tools such as @vercel/nft and Next.js choose a deployment's files by reading its code. They cannot follow how koffi
// is loaded, nor how it picks its binary, so the build names those files in code that never runs.

/** Wraps statements so that they never run, in a way that a file tracer cannot detect. */
export const neverRun = (...statements) =>
  `// For tracers. It is never run.\nif (globalThis.HEDDLE_NEVER_SET) {\n${statements.join('\n')}\n}`;

/** For a package that is left in node_modules: a module that requires each of `modules`, which may be absent. */
export const requireEach = (modules) => neverRun(...modules.map((name) => `try { require('${name}'); } catch {}`));

/**
 * For a package that is bundled, where a `require` would make the bundler choke on a binary. Turbopack keeps a folder
 * that is read by a path from `__dirname`. The paths lead from dist/bundle to the node_modules that holds the package.
 */
export function readEach(modules) {
  const folders = new Set(modules.filter((name) => !name.startsWith('.')).map((name) => name.split('/')[0]));
  const reads = [...folders].map((folder) => `readdirSync(join(__dirname, '../../../../${folder}'));`);
  return `import { readdirSync } from 'node:fs';\nimport { join } from 'node:path';\n${neverRun(...reads)}`;
}
