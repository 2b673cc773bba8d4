export * from '#per-thread/prometheus';
