export * from '#xnn-fusion';
