// Everything that a subgraph is built with: this module is the `g` that a builder function receives.
export * from './activations.js';
export * from './attention.js';
export * from './contractions.js';
export * from './detection.js';
export * from './einsum.js';
export * from './elementwise.js';
export { gather, gatherElements, nonZero, oneHot, scatter, scatterAdd } from './indexing.js';
export { loop } from './loop.js';
export * from './movement.js';
export * from './pooling.js';
export * from './quantization.js';
export * from './reductions.js';
export * from './resize.js';
export * from './scans.js';
export * from './sort.js';
export * from './trees.js';
export * from './trigonometry.js';
export * from './values.js';
