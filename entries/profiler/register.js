export * from '#profiler/register';
