from caffe2onnx.cli import main

main(prog_name="caffe2onnx")
