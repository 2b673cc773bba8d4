export * from '#hip-callbacks';
