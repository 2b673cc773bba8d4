/** A turn of a browser's event loop costs far more than one of Node's. This still leaves most of each frame to the page. */
export const TURN_MS = 5;
