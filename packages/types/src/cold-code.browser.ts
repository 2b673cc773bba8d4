/** A page cannot set the flags of its engine. */
export const runColdCode = <T>(work: () => T): T => work();
