// Where this package's code is, also once a user's bundler has moved it.

/** A bundler that writes CommonJS leaves `import.meta` empty. */
const own = import.meta.url as string | undefined;

/** This code's own URL if it is the driver that a bundler embedded as a `data:` URL, and otherwise `undefined`. */
export const EMBEDDED_URL = own?.startsWith('data:') ? own : undefined;

/** The file from which koffi is resolved. An embedded driver is no file, so it gets one in its URL's fragment. */
export const HOME = EMBEDDED_URL
  ? decodeURIComponent(EMBEDDED_URL.slice(EMBEDDED_URL.indexOf('#') + 1))
  : (own ?? __filename);
