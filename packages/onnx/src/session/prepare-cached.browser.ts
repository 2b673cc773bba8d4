import { unimplemented } from '../errors.js';

export const prepareCached = (): never =>
  unimplemented('a browser has no directory for a cache. Leave cacheDirectory out.');
