export * from '#mem-stats';
