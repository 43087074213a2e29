"""An ONNX graph as plain data, the builder that makes one, and the writer."""
