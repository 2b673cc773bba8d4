// This entry is bundled to stand alone, as a worker is. Sharing code with the main entry would split that into two
// files, which adds about a millisecond to every import of it.
export { describeModel, type ModelDescription, type PortDescription } from './describe.js';
export { explainModel, type Stage } from './explain.js';
export { readTensor } from './read-tensor.js';
