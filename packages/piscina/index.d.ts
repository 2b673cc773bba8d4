// The built declarations are CommonJS's. An ES module that imported their default would get the whole module.
export * from './dist/index.cjs';
export { Piscina as default } from './dist/index.cjs';
