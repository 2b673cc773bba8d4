export * from '#types';
