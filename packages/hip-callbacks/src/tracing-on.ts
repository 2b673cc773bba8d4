/** What `#tracing` resolves to by default. Every entry point reads it, so they all share one table and one switch. */
export const TRACING: boolean = true;
