export * from '#profiler/prometheus';
