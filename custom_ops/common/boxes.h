// Box maths, for every device. The order of the operations is SSD Caffe's.
#pragma once

#include "common/arithmetic.h"

namespace caffe2onnx {

struct Box {
  float xmin, ymin, xmax, ymax;
};

HOST_DEVICE inline Box LoadBox(const float* values) { return {values[0], values[1], values[2], values[3]}; }

template <class T>
HOST_DEVICE inline void StoreBox(const Box& box, T* values) {
  values[0] = T(box.xmin);
  values[1] = T(box.ymin);
  values[2] = T(box.xmax);
  values[3] = T(box.ymax);
}

HOST_DEVICE inline Box BoxAround(float x, float y, float width, float height) {
  return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
}

// Brings every corner into [0, 1].
HOST_DEVICE inline Box Clipped(const Box& box) {
  return {Max(Min(box.xmin, 1.f), 0.f), Max(Min(box.ymin, 1.f), 0.f), Max(Min(box.xmax, 1.f), 0.f),
          Max(Min(box.ymax, 1.f), 0.f)};
}

// Raises the minima to 0 and lowers the maxima to the limits, so a box that lies outside comes out inverted.
HOST_DEVICE inline Box Bounded(const Box& box, float right, float bottom) {
  return {Max(box.xmin, 0.f), Max(box.ymin, 0.f), Min(box.xmax, right), Min(box.ymax, bottom)};
}

HOST_DEVICE inline float Area(const Box& box) { return (box.xmax - box.xmin) * (box.ymax - box.ymin); }

// Intersection over union. An empty or inverted box overlaps nothing.
HOST_DEVICE inline float Overlap(const Box& candidate, const Box& kept) {
  const float width = Min(candidate.xmax, kept.xmax) - Max(candidate.xmin, kept.xmin);
  const float height = Min(candidate.ymax, kept.ymax) - Max(candidate.ymin, kept.ymin);
  const float shared = width * height;
  const float ratio = shared / (Area(candidate) + Area(kept) - shared);
  return ((width > 0) & (height > 0)) ? ratio : 0;  // No branch, so that loops over this vectorise.
}

// The greatest overlap that the next candidate may have with a kept box.
struct OverlapLimit {
  float threshold;
  float eta;

  HOST_DEVICE bool Allows(float overlap) const { return overlap <= threshold; }

  HOST_DEVICE void TightenAfterKeeping() {
    if (threshold > 0.5f) threshold *= eta;
  }
};

enum class CodeType : int { kCorner = 1, kCenterSize = 2, kCornerSize = 3 };

// `offset` is the net's prediction, already multiplied by the variances.
HOST_DEVICE inline Box Decode(CodeType code_type, const Box& prior, const float (&offset)[4]) {
  const float width = prior.xmax - prior.xmin, height = prior.ymax - prior.ymin;
  if (code_type == CodeType::kCenterSize) {
    return BoxAround(offset[0] * width + (prior.xmin + prior.xmax) / 2,
                     offset[1] * height + (prior.ymin + prior.ymax) / 2, Exp(offset[2]) * width,
                     Exp(offset[3]) * height);
  }
  const bool sized = code_type == CodeType::kCornerSize;
  const float unit_x = sized ? width : 1, unit_y = sized ? height : 1;
  return {prior.xmin + offset[0] * unit_x, prior.ymin + offset[1] * unit_y, prior.xmax + offset[2] * unit_x,
          prior.ymax + offset[3] * unit_y};
}

}  // namespace caffe2onnx
