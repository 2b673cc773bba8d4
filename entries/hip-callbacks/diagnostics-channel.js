export * from '#hip-callbacks/diagnostics-channel';
