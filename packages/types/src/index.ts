export { type ErrorCode, HeddleError } from './error.js';
export type { DataArray, DataArrays, DataType, Shape, TensorData, TensorType } from './tensor.js';
