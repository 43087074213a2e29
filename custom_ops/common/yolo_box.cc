#include "common/yolo_box.h"

namespace caffe2onnx {

YoloBoxParams::YoloBoxParams(const Attributes& attributes)
    : YoloParams(attributes),
      downsample_ratio(ReadInt(attributes, "downsample_ratio", 32, 1, INT_MAX)),
      clip_bbox(ReadFlag(attributes, "clip_bbox", true)),
      conf_thresh(ReadFloat(attributes, "conf_thresh", 0)) {}

YoloBoxHead::YoloBoxHead(const YoloBoxParams& params, const Call& call)
    : YoloHead(params, call.Input(0)), clip_bbox(params.clip_bbox), conf_thresh(params.conf_thresh) {
  const Tensor sizes = call.Input(1);
  Require(sizes.shape == Shape{images, 2}, "image_size must have shape [", images, ", 2], not ", sizes.shape);
  image_sizes = sizes.As<int32_t>();
  Require(Max(grid.height, grid.width) <= INT_MAX / params.downsample_ratio, "the grid times downsample_ratio ",
          params.downsample_ratio, " is past the limit of ", INT_MAX, " pixels");
  norm = {grid.height * params.downsample_ratio, grid.width * params.downsample_ratio};
}

}  // namespace caffe2onnx
