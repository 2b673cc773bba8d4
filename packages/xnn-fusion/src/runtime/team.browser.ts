/** A team runs only native code. */
export const teamFor = (): undefined => undefined;
