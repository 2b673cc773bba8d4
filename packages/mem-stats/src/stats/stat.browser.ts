import type { Stat } from './stat.js';

/** Stats live in memory that all threads share, which most pages do not have. So this one counts nothing. */
export const hostStat = (): Pick<Stat, 'update' | 'updateLocal'> => ({ update() {}, updateLocal() {} });
