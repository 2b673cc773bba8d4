export type { Batching, Endpoint, Limits, ModelSource, ServerOptions } from './options.js';
export { readRepository } from './repository/repository.js';
export { serve, type Server } from './server.js';
