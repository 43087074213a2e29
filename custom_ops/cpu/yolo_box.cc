#include "common/yolo_box.h"

#include "cpu/kernels.h"
#include "cpu/strips.h"

namespace caffe2onnx::cpu {

Kernel YoloBox(const Attributes& attributes) {
  return [params = YoloBoxParams(attributes)](Call& call) {
    const YoloBoxHead head(params, call);
    float* boxes = call.Output<float>(0, head.BoxesShape());
    float* scores = call.Output<float>(1, head.ScoresShape());
    if (head.Cells() == 0) return;
    call.ParallelFor(head.images, [&](int image) {
      ForEachStrip(head, image, [&](auto strip, Planes planes) {
        head.Decode(strip, params.anchors.data(), boxes, planes);
        WriteRows(strip, planes, head.classes, scores + head.Row(strip) * head.classes, head.classes);
      });
    });
  };
}

}  // namespace caffe2onnx::cpu
