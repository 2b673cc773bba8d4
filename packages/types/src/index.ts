export { runColdCode } from './cold-code.js';
export {
  type ArrayType,
  arrayOf,
  byteLengthOf,
  bytesOf,
  bytesOfArray,
  copyInto,
  copyOfArray,
  dataTypes,
  dtypeOfArray,
  sameList,
  sizeOf,
} from './elements.js';
export { type ErrorCode, HeddleError } from './error.js';
export { type HalfCodec, halves, roundHalfEven } from './half.js';
export { Line } from './line.js';
export { Lru } from './lru.js';
export { optionChecker } from './options.js';
export type { DataArray, DataArrays, DataType, Shape, TensorData, TensorType } from './tensor.js';
export { drain, hasTurn, inTurns, isTurnOver, takeTurn } from './turns.js';
