"""The NumPy forms of the layers in `caffe2onnx.layers.forks`."""
