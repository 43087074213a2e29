#include "common/region.h"

#include <cmath>

namespace caffe2onnx {

RegionParams::RegionParams(const Attributes& attributes)
    : YoloParams(attributes),
      decode(ReadFlag(attributes, "decode", true)),
      classfix(ReadInt(attributes, "classfix", 0, INT_MIN, INT_MAX) == -1),  // OpenCV ignores every other value.
      thresh(ReadFloat(attributes, "thresh", 0)),
      nms_threshold(ReadFloat(attributes, "nms_threshold", 0)) {
  Require(nms_threshold >= 0, "attribute nms_threshold must not be negative, but it is ", nms_threshold);
}

RegionHead::RegionHead(const RegionParams& params, const Call& call)
    : YoloHead(params, call.Input(0)),
      decode(params.decode),
      suppress(params.decode && params.nms_threshold > 0),
      norm(decode ? ReadSize("norm", call.Input(1), Cells() ? 1 : 0) : Size{}),
      thresh(params.thresh),
      least_objectness(-INFINITY),
      overlap{params.nms_threshold, 1} {
  if (params.classfix) least_objectness = new_coords ? thresh : 0.5f;
}

Shape RegionHead::OutputShape() const {
  if (decode) return {images, Boxes(), Channels()};
  return {images, anchors * Channels(), grid.height, grid.width};
}

}  // namespace caffe2onnx
