"""What only ONNX Runtime's profiler and optimiser do."""
