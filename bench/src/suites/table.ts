import type { Suite } from '../harness/suite.js';
import { browser } from './browser/suite.js';
import { callbacks } from './callbacks.js';
import { counting } from './counting.js';
import { jobs, jobsByPath } from './jobs/suite.js';
import { kernels } from './kernels/suite.js';
import { layer } from './layer.js';
import { memory } from './memory.js';
import { models, variety } from './models.js';
import { profiling } from './profiling.js';
import { serving } from './serve/suite.js';
import { sessions } from './sessions/suite.js';
import { narrow, sizes } from './sizes/suite.js';
import { start } from './start/suite.js';
import { tasking } from './tasking/suite.js';

/** Every suite, in the order in which they run. */
export const suites: readonly Suite[] = [
  jobs,
  jobsByPath,
  browser,
  sizes,
  narrow,
  start,
  serving,
  counting,
  memory,
  callbacks,
  tasking,
  layer,
  kernels,
  models,
  variety,
  sessions,
  profiling,
];
