export * from '#onnx/tools';
