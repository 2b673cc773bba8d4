/** Emits a process warning, which `process.on('warning')` can tell by its `code`. */
export const warn = (message: string, code: string): void => process.emitWarning(message, { code });
