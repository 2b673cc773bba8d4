/** None is ever made: it needs a `CacheFolder`, which a browser cannot open. */
export class ProgramStore {}
