export * from '#onnx';
export { default } from '#onnx';
