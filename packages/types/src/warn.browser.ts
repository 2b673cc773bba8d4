/** A browser has no process warnings, so this goes to the console. */
export const warn = (message: string, code: string): void => console.warn(`[${code}] ${message}`);
