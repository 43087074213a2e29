// Region for every device: attributes, shapes, and the rules of OpenCV 4's layer.
#pragma once

#include <cfloat>

#include "common/yolo.h"

namespace caffe2onnx {

struct RegionParams : YoloParams {
  explicit RegionParams(const Attributes& attributes);

  bool decode, classfix;
  float thresh, nms_threshold;
};

// The checked inputs of one call.
struct RegionHead : YoloHead {
  RegionHead(const RegionParams& params, const Call& call);

  Shape OutputShape() const;

  // The whole of decode = 0.
  template <class V>
  HOST_DEVICE void Activate(Strip<V> strip, float* output) const {
    const Planes out{output + Offset(strip), Cells()};
    for (int channel = 0; channel < kFirstClass; ++channel) Store(Activated(strip, channel), out[channel]);
    ScoreClasses(strip, out.From(kFirstClass), [](V probability) { return probability; });
  }

  // Writes every channel of a strip's rows, before suppression.
  template <class V>
  HOST_DEVICE void Decode(Strip<V> strip, const float* anchor_sizes, Planes out) const {
    const V objectness = Activated(strip, kObjectness), weight = objectness < least_objectness ? V{} : objectness;
    Store(objectness, out[kObjectness]);
    DecodeBoxes(strip, anchor_sizes, norm, out);
    // No probability passes 1, so most strips of a real picture need no class arithmetic at all.
    if (class_activation != ClassActivation::kNone && !AnyAbove(weight, thresh)) {
      for (int channel = kFirstClass; channel < Channels(); ++channel) Store(V{}, out[channel]);
      return;
    }
    ScoreClasses(strip, out.From(kFirstClass), [weight, cut = thresh](V probability) {
      const V score = weight * probability;
      return score > cut ? score : V{};
    });
  }

  // Where the row of a strip's first cell starts. Rows go by image, cell and anchor.
  template <class V>
  HOST_DEVICE int RowOffset(Strip<V> strip) const {
    return ((strip.image * Cells() + strip.first_cell) * anchors + strip.anchor) * Channels();
  }

  // The box that suppression sees for a row. In OpenCV any two boxes without area overlap fully, so those all
  // become the same box, far from the picture.
  HOST_DEVICE static Box SuppressionBox(const float* row) {
    if (row[kWidth] * row[kHeight] <= static_cast<float>(DBL_EPSILON / 2)) return BoxAround(-1e6f, -1e6f, 1, 1);
    return BoxAround(row[kX], row[kY], row[kWidth], row[kHeight]);
  }

  bool decode, suppress;
  Size norm;
  float thresh;
  float least_objectness;  // Below this, classfix zeroes a box's scores, though not its objectness.
  OverlapLimit overlap;
};

}  // namespace caffe2onnx
