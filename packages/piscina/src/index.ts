import { Piscina } from './piscina.js';

export { Piscina, version } from './piscina.js';
export { isWorkerThread, workerData } from './this-thread.js';
export { move, transferableSymbol, valueSymbol } from './move.js';
export { ArrayTaskQueue, FixedQueue, type PiscinaTask, queueOptionsSymbol, type TaskQueue } from './task-queue.js';
export default Piscina;
