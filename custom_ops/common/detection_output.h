// DetectionOutput for every device: attributes, shapes, a candidate's box, and the output's rows.
#pragma once

#include "common/boxes.h"
#include "common/checks.h"
#include "common/keys.h"

namespace caffe2onnx {

enum class BoxClip { kNever, kAfterSuppression, kBeforeSuppression };

struct DetectionParams {
  explicit DetectionParams(const Attributes& attributes);

  int classes;
  int background;
  int top_k, keep_top_k;  // INT_MAX where there is no limit.
  CodeType code_type;
  bool share_location, variance_in_target;
  BoxClip clip;
  float confidence_threshold;
  OverlapLimit overlap;
};

// The checked inputs of one call.
struct DetectionBatch : DetectionParams {
  static constexpr int kRowSize = 7;

  DetectionBatch(const DetectionParams& params, const Call& call);

  // With nothing found in the whole batch, Caffe writes a placeholder for each image.
  Shape OutputShape(int64_t found) const;

  HOST_DEVICE const float* Scores(int image) const { return scores + image * priors * classes; }

  HOST_DEVICE const float* Location(int image, int label, int prior) const {
    const int shared = image * priors + prior;
    return locations + 4 * (share_location ? shared : shared * classes + label);
  }

  HOST_DEVICE const float* Corners(int image, int prior) const {
    return prior_values + image * prior_stride + 4 * prior;
  }
  HOST_DEVICE const float* Variances(int image, int prior) const { return Corners(image, prior) + 4 * priors; }

  HOST_DEVICE Box DecodedBox(int image, int label, int prior) const {
    const float* location = Location(image, label, prior);
    const float* variance = Variances(image, prior);
    float offset[4];
    for (int i = 0; i < 4; ++i) offset[i] = variance_in_target ? location[i] : variance[i] * location[i];
    const Box box = Decode(code_type, LoadBox(Corners(image, prior)), offset);
    return clip == BoxClip::kBeforeSuppression ? Clipped(box) : box;
  }

  HOST_DEVICE void WriteRow(int image, int label, float score, const Box& box, float* row) const {
    row[0] = static_cast<float>(image);
    row[1] = static_cast<float>(label);
    row[2] = score;
    StoreBox(clip == BoxClip::kAfterSuppression ? Clipped(box) : box, row + 3);
  }

  HOST_DEVICE static void WritePlaceholder(int image, float* row) {
    row[0] = static_cast<float>(image);
    for (int i = 1; i < kRowSize; ++i) row[i] = -1;
  }

  int images, priors;
  int prior_stride;  // 0 where one set of priors serves every image.
  const float *locations, *scores, *prior_values;
};

}  // namespace caffe2onnx
