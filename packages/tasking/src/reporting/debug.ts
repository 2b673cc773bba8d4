import { debuglog } from 'node:util';

/** Logs a step in the life of a pool or a worker to stderr, under `NODE_DEBUG=heddle-tasking`. Tasks are not logged. */
export const debug = debuglog('heddle-tasking');
