import type * as Node from './load.js';

export const loadSystem: typeof Node.loadSystem = () => 'a browser runs no native code';
