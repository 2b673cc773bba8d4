/** The length of a time slice: how many milliseconds work may go on before it yields to the event loop. */
export const TURN_MS = 2;
