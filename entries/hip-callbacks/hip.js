export * from '#hip-callbacks/hip';
