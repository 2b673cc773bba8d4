// What the browser builds of other packages take from this one: the allocator, which counts in no stat there.
export { CachingAllocator } from './allocator/caching-allocator.js';
