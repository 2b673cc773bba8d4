export * from '#server';
