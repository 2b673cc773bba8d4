export * from '#per-thread';
