#include "common/yolo.h"

#include <cmath>

namespace caffe2onnx {

YoloParams::YoloParams(const Attributes& attributes)
    : anchors(ReadTable(attributes, "anchors", 2)),
      classes(ReadInt(attributes, "classes", std::nullopt, 0, INT_MAX - kFirstClass)),
      new_coords(ReadFlag(attributes, "new_coords", false)),
      class_activation(static_cast<ClassActivation>(ReadInt(attributes, "class_activation", 2, 0, 2))),
      scale_x_y(ReadFloat(attributes, "scale_x_y", 1)) {
  Require(std::isfinite(scale_x_y), "attribute scale_x_y must be finite, not ", scale_x_y);
  if (new_coords || classes == 0) class_activation = ClassActivation::kNone;
}

YoloHead::YoloHead(const YoloParams& params, const Tensor& input)
    : x(input.As<float>()),
      anchors(static_cast<int>(params.anchors.size() / 2)),
      classes(params.classes),
      new_coords(params.new_coords),
      class_activation(params.class_activation),
      scale_x_y(params.scale_x_y) {
  const Shape& shape = input.shape;
  const int64_t channels = int64_t{anchors} * Channels();
  Require(shape.size() == 4 && shape[1] == channels, "x must have shape [N, ", channels, ", H, W] for ", anchors,
          " anchors and ", classes, " classes, not ", shape);
  Count("x", shape);
  images = static_cast<int>(shape[0]);
  grid = {static_cast<int>(shape[2]), static_cast<int>(shape[3])};
}

}  // namespace caffe2onnx
