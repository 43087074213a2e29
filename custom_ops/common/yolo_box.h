// YoloBox for every device: attributes, shapes, and the rules of Paddle's yolo_box.
#pragma once

#include "common/yolo.h"

namespace caffe2onnx {

struct YoloBoxParams : YoloParams {
  explicit YoloBoxParams(const Attributes& attributes);

  int downsample_ratio;
  bool clip_bbox;
  float conf_thresh;
};

// The checked inputs of one call.
struct YoloBoxHead : YoloHead {
  YoloBoxHead(const YoloBoxParams& params, const Call& call);

  Shape BoxesShape() const { return {images, Boxes(), 4}; }
  Shape ScoresShape() const { return {images, Boxes(), classes}; }

  // The row of a strip's first cell. Rows go by image, anchor and cell.
  template <class V>
  HOST_DEVICE int Row(Strip<V> strip) const {
    return (strip.image * anchors + strip.anchor) * Cells() + strip.first_cell;
  }

  // Writes the strip's rows of `boxes`, and its class scores to `scores`.
  template <class V>
  HOST_DEVICE void Decode(Strip<V> strip, const float* anchor_sizes, float* boxes, Planes scores) const {
    float values[kFirstClass * kLanes<V>];
    const Planes decoded{values, kLanes<V>};
    const V objectness = Activated(strip, kObjectness);
    Store(objectness, decoded[kObjectness]);
    DecodeBoxes(strip, anchor_sizes, norm, decoded);
    const auto height = static_cast<float>(image_sizes[2 * strip.image]);
    const auto width = static_cast<float>(image_sizes[2 * strip.image + 1]);
    for (int i = 0; i < kLanes<V>; ++i) {
      Box box = BoxAround(decoded[kX][i] * width, decoded[kY][i] * height, decoded[kWidth][i] * width,
                          decoded[kHeight][i] * height);
      if (clip_bbox) box = Bounded(box, width - 1, height - 1);
      StoreBox(decoded[kObjectness][i] < conf_thresh ? Box{} : box, boxes + 4 * (Row(strip) + i));
    }
    ScoreClasses(strip, scores, [objectness, cut = conf_thresh](V probability) {
      return objectness < cut ? V{} : objectness * probability;
    });
  }

  const int32_t* image_sizes;
  Size norm;
  bool clip_bbox;
  float conf_thresh;
};

}  // namespace caffe2onnx
