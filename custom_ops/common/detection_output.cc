#include "common/detection_output.h"

#include <cfloat>

namespace caffe2onnx {
namespace {

// Caffe takes any negative value to mean no limit.
int ReadLimit(const Attributes& attributes, const char* name) {
  const int64_t limit = attributes.Int(name).value_or(-1);
  return limit < 0 || limit > INT_MAX ? INT_MAX : static_cast<int>(limit);
}

void RequireValuesPerImage(const char* name, const Shape& shape, int images, int priors, int64_t per_prior) {
  const int count = Count(name, shape);
  Require(!shape.empty() && shape[0] == images, name, " must have a first axis of ", images, " images, not shape ",
          shape);
  Require(images == 0 || count / images == priors * per_prior, name, " must hold ", per_prior,
          " values for each of the ", priors, " priors in each image, but its shape is ", shape);
}

}  // namespace

DetectionParams::DetectionParams(const Attributes& attributes)
    : classes(ReadInt(attributes, "num_classes", std::nullopt, 1, INT_MAX)),
      background(ReadInt(attributes, "background_label_id", 0, INT_MIN, INT_MAX)),
      top_k(ReadLimit(attributes, "top_k")),
      keep_top_k(ReadLimit(attributes, "keep_top_k")),
      code_type(static_cast<CodeType>(ReadInt(attributes, "code_type", 1, 1, 3))),
      share_location(ReadFlag(attributes, "share_location", true)),
      variance_in_target(ReadFlag(attributes, "variance_encoded_in_target", false)),
      clip(static_cast<BoxClip>(ReadInt(attributes, "clip", 0, 0, 2))),
      confidence_threshold(ReadFloat(attributes, "confidence_threshold", -FLT_MAX)),
      overlap{ReadFloat(attributes, "nms_threshold", 0.3f), ReadFloat(attributes, "eta", 1)} {
  Require(overlap.threshold >= 0, "attribute nms_threshold must not be negative, but it is ", overlap.threshold);
  Require(overlap.eta > 0 && overlap.eta <= 1, "attribute eta must be above 0 and at most 1, not ", overlap.eta);
}

DetectionBatch::DetectionBatch(const DetectionParams& params, const Call& call) : DetectionParams(params) {
  const Tensor location_input = call.Input(0), score_input = call.Input(1), prior_input = call.Input(2);
  Count("locations", location_input.shape);
  Require(!location_input.shape.empty(), "locations must have an axis of images, but it is a scalar");
  images = static_cast<int>(location_input.shape[0]);

  const Shape& shape = prior_input.shape;
  Count("priors", shape);
  Require(shape.size() == 3 && (shape[0] == 1 || shape[0] == images) && shape[1] == 2 && shape[2] % 4 == 0,
          "priors must have shape [1 or ", images, ", 2, 4 * priors], not ", shape);
  priors = static_cast<int>(shape[2] / 4);
  prior_stride = shape[0] == 1 ? 0 : 8 * priors;

  RequireValuesPerImage("locations", location_input.shape, images, priors, int64_t{4} * (share_location ? 1 : classes));
  RequireValuesPerImage("scores", score_input.shape, images, priors, classes);
  locations = location_input.As<float>();
  scores = score_input.As<float>();
  prior_values = prior_input.As<float>();
}

Shape DetectionBatch::OutputShape(int64_t found) const {
  const Shape shape{1, 1, found ? found : images, kRowSize};
  Count("the output", shape);
  return shape;
}

}  // namespace caffe2onnx
