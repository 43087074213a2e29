"""Caffe's files in, a Net out. Nothing here knows of ONNX."""
