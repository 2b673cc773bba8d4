/** How many milliseconds asynchronous work may go on before the event loop gets a turn. */
export const TURN_MS = 2;
