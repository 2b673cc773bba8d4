// The URL of the module that the pool's workers import, also once a user's bundler has moved this package.
import { EMBEDDED_URL, HOME } from './system/home.js';

/** The driver's whole source. The build defines it only for users' bundlers, whose output has no `driver.js` beside it. */
declare const EMBEDDED_WORKER: string | undefined;

function driverModule(): string {
  if (EMBEDDED_URL) return EMBEDDED_URL;
  if (typeof EMBEDDED_WORKER !== 'string') return new URL('./driver.js', import.meta.url).href;
  return `data:text/javascript;base64,${Buffer.from(EMBEDDED_WORKER).toString('base64')}#${encodeURIComponent(HOME)}`;
}

/** The module of the tasks that workers run. */
export const DRIVER_MODULE = new URL(driverModule());
