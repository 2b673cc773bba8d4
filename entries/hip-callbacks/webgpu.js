export * from '#hip-callbacks/webgpu';
