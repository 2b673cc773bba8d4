import type { Suite } from '../harness/suite.js';
import { layer } from './layer.js';
import { models } from './models.js';

/** Every suite, in the order in which they run. */
export const suites: readonly Suite[] = [layer, models];
