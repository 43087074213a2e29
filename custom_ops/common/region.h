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
  template <int kMostCells>
  HOST_DEVICE void Activate(const Strip& strip, float* output) const {
    const Planes out{output + Offset(strip), Cells()};
    ActivateBoxes(strip, out);
    ScoreClasses<kMostCells>(strip, out.From(kFirstClass), [](int, float probability) { return probability; });
  }

  // Fills in the class channels of `out`, whose boxes are already decoded.
  template <int kMostCells>
  HOST_DEVICE void Score(const Strip& strip, Planes out) const {
    float weight[kMostCells];
    for (int i = 0; i < strip.cells; ++i) weight[i] = out[kObjectness][i] < least_objectness ? 0 : out[kObjectness][i];
    ScoreClasses<kMostCells>(strip, out.From(kFirstClass), [&weight, cut = thresh](int i, float probability) {
      const float score = weight[i] * probability;
      return score > cut ? score : 0;
    });
  }

  // Where the row of a strip's first cell starts. Rows go by image, cell and anchor.
  HOST_DEVICE int RowOffset(const Strip& strip) const {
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
