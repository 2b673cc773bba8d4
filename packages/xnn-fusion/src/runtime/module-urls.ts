// Where this package's code is, also once a user's bundler has moved it.

/** The driver's whole source. The build defines it only for users' bundlers, whose output has no `driver.js` beside it. */
declare const EMBEDDED_WORKER: string | undefined;

/** A bundler that writes CommonJS leaves `import.meta` empty. */
const own = import.meta.url as string | undefined;
const isEmbeddedDriver = own?.startsWith('data:') === true;

/** The file from which koffi is looked for. An embedded driver has none, and is told in its URL's fragment. */
export const HOME = isEmbeddedDriver ? decodeURIComponent(own.slice(own.indexOf('#') + 1)) : (own ?? __filename);

function driverModule(): string {
  if (isEmbeddedDriver) return own;
  if (typeof EMBEDDED_WORKER !== 'string') return new URL('./driver.js', import.meta.url).href;
  return `data:text/javascript;base64,${Buffer.from(EMBEDDED_WORKER).toString('base64')}#${encodeURIComponent(HOME)}`;
}

/** The module of the tasks that workers run. */
export const DRIVER_MODULE = new URL(driverModule());
