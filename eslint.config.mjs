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

/** The folders of xnn-fusion's `src`, lowest first, and those that each may import. A folder lists only earlier ones. */
const fusionLayers = {
  graph: [],
  ir: ['graph'],
  interpreter: ['graph'],
  // The runtime takes a program, which is plain data, and so needs nothing of the compiler.
  runtime: ['graph', 'interpreter'],
  tensors: ['graph', 'runtime'],
  kernels: ['graph', 'ir', 'interpreter', 'runtime'],
  targets: ['graph', 'ir', 'runtime'],
  rewrite: ['graph', 'ir', 'interpreter', 'kernels'],
  schedule: ['graph', 'ir', 'interpreter', 'runtime', 'kernels', 'targets', 'rewrite'],
  compile: ['graph', 'ir', 'interpreter', 'runtime', 'kernels', 'targets', 'rewrite', 'schedule'],
  cache: ['graph', 'runtime', 'targets', 'compile'],
  builder: ['graph', 'interpreter', 'runtime', 'tensors', 'compile'],
  fuse: ['graph', 'runtime', 'tensors', 'targets', 'compile', 'cache', 'builder'],
  resident: ['graph', 'runtime', 'compile', 'cache', 'fuse'],
  thunks: ['graph', 'runtime', 'tensors', 'compile', 'builder', 'fuse'],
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
/** Refuses a path that climbs `depth` folders, up to xnn-fusion's `src`, and does not go on into a lower layer. */
const fusionDownward = (folder, depth) => ({
  regex: `^(\\.\\./){${depth}}(?!(${fusionLayers[folder].join('|')})/)`,
  message: `Inside xnn-fusion, ${folder} may import ${fusionLayers[folder].join(', ') || 'no other folder'}.`,
});
const notParent = {
  regex: '^\\.\\./[^/]+$',
  message: 'A subfolder is a layer below its parent, and may not import its files.',
};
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
  Object.keys(fusionLayers).flatMap((folder) => [
    {
      files: [`packages/xnn-fusion/src/${folder}/*`],
      rules: restrict(downward('xnn-fusion'), peers, fusionDownward(folder, 1)),
    },
    {
      files: [`packages/xnn-fusion/src/${folder}/*/*`],
      rules: restrict(downward('xnn-fusion'), peers, fusionDownward(folder, 2), notParent),
    },
  ]),
);
