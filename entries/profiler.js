export * from '#profiler';
