#include "common/yolo_box.h"
#include "cuda/kernels.h"
#include "cuda/strips.cuh"

namespace caffe2onnx::cuda {
namespace {

__global__ void DecodeBoxes(YoloBoxHead head, const float* anchor_sizes, float* boxes, float* scores) {
  ForEachStrip(head, [&](Strip<float> strip) {
    head.Decode(strip, anchor_sizes, boxes, {scores + head.Row(strip) * head.classes, 1});
  });
}

}  // namespace

Kernel YoloBox(const Attributes& attributes) {
  return [params = YoloBoxParams(attributes)](Call& call) {
    const YoloBoxHead head(params, call);
    float* boxes = call.Output<float>(0, head.BoxesShape());
    float* scores = call.Output<float>(1, head.ScoresShape());
    LaunchItems(call, head.images * head.Boxes(), DecodeBoxes, head, Upload(call, params.anchors), boxes, scores);
  };
}

}  // namespace caffe2onnx::cuda
