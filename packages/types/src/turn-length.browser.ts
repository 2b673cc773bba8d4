/**
 * The length of a time slice in milliseconds. Yielding to a browser's event loop costs far more than yielding to
 * Node's, so the slice is longer. It still leaves most of each frame to the page.
 */
export const TURN_MS = 5;
