"""Runs an .onnx file a part at a time, so that its inner tensors can be seen without holding them all."""
