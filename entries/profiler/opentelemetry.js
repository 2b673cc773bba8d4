export * from '#profiler/opentelemetry';
