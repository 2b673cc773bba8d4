import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import tseslint from 'typescript-eslint';

/** What each package may import, besides `types`. Imports only go downward. */
const base = ['per-thread', 'mem-stats', 'hip-callbacks'];
const layers = {
  types: [],
  'per-thread': [],
  'mem-stats': ['per-thread'],
  'hip-callbacks': ['per-thread'],
  tasking: base,
  piscina: ['tasking'],
  'xnn-fusion': [...base, 'tasking'],
  profiler: base,
  onnx: [...base, 'tasking', 'xnn-fusion'],
};

const throughExports = {
  regex: `^(@heddle/[^/]+/(src|dist)|(\\.\\./)+((packages|apps)/)?(${Object.keys(layers).join('|')}|cli|server)/(src|dist))(/|$)`,
  message: 'Reach another package only through its exports.',
};
const peers = {
  regex: '^(onnxruntime-(node|web)|piscina|tinypool)$',
  message: 'Peers are for benchmarks and tests.',
};
const downward = (name) => ({
  regex: `^@heddle/(?!(${['types', ...layers[name]].join('|')})(/|$))`,
  message: `${name} may import only ${['types', ...layers[name]].join(', ')}.`,
});
const restrict = (...patterns) => ({ 'no-restricted-imports': ['error', { patterns: [throughExports, ...patterns] }] });

export default defineConfig(
  { ignores: ['**/dist/', '**/coverage/', '.nx/', '.test-data/'] },
  js.configs.recommended,
  tseslint.configs.recommended,
  {
    languageOptions: { globals: globals.nodeBuiltin },
    rules: {
      ...restrict(),
      eqeqeq: 'error',
      '@typescript-eslint/no-unused-vars': ['error', { argsIgnorePattern: '^_', ignoreUsingDeclarations: true }],
    },
  },
  {
    files: ['e2e/tools/jest/*.js', 'e2e/tools/deployed/*.cjs'],
    languageOptions: { globals: { ...globals.commonjs, ...globals.jest } },
    rules: { '@typescript-eslint/no-require-imports': 'off' },
  },
  Object.keys(layers).map((name) => ({ files: [`packages/${name}/src/**`], rules: restrict(downward(name), peers) })),
  { files: ['apps/server/src/**'], rules: restrict(peers) },
  {
    files: ['packages/xnn-fusion/src/runtime/**'],
    rules: restrict(downward('xnn-fusion'), peers, {
      regex: '^\\.\\./(builder|rewrite|schedule|kernels|ir|targets|compile)/',
      message: 'The runtime takes a program, which is plain data, and imports nothing from the compiler.',
    }),
  },
);
