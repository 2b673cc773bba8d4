import { defineDomain } from '@heddle/hip-callbacks';

/** What Node.js itself does. The three kinds of request are labelled with their method and path, and `gc` with its kind. */
export const nodeDomain = defineDomain('node', [
  'http.server',
  'http.client',
  'fetch',
  'worker',
  'child-process',
  'gc',
]);
