/** Only the cache on disk asks for a digest, and a browser has none. */
export const digestOf = undefined;
