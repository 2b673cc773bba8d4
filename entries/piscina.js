export * from '#piscina';
export { default } from '#piscina';
