export * from '#tasking';
