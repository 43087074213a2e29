#include "common/prior_box.h"

#include <cmath>

namespace caffe2onnx {
namespace {

float StepOrSpread(float step, int pixels, int cells) {
  return step > 0 ? step : static_cast<float>(pixels) / static_cast<float>(Max(cells, 1));
}

}  // namespace

PriorBoxParams::PriorBoxParams(const Attributes& attributes) {
  constexpr size_t kColumns = 6;
  const std::vector<float> boxes = ReadTable(attributes, "boxes", kColumns);
  const size_t rows = boxes.size() / kColumns;
  const std::vector<int64_t> clip = attributes.Ints("clip").value_or(std::vector<int64_t>(rows));
  Require(clip.size() == rows, "attribute clip must have a value for each of the ", rows, " boxes, not ", clip.size());
  for (size_t row = 0; row < rows; ++row) {
    Require(0 <= clip[row] && clip[row] <= 2, "attribute clip must hold 0, 1 or 2, not ", clip[row]);
    const float* box = &boxes[row * kColumns];
    table.push_back({box[0], box[1], box[2], box[3], box[4], box[5], static_cast<PriorClip>(clip[row])});
  }

  const std::vector<float> steps = attributes.Floats("step").value_or(std::vector<float>(2));
  Require(steps.size() == 2, "attribute step must hold 2 values, not ", steps.size());
  for (const float step : steps) {
    Require(std::isfinite(step) && step >= 0, "attribute step must be finite and not negative, not ", step);
  }
  step_h = steps[0];
  step_w = steps[1];
}

PriorGrid::PriorGrid(const PriorBoxParams& params, const Call& call)
    : cells(ReadSize("grid", call.Input(0), 0)),
      image(ReadSize("image", call.Input(1), 1)),
      per_cell(static_cast<int>(params.table.size())),
      priors(Count("the output", {2, cells.height, cells.width, per_cell, 4}) / 8),
      step_h(StepOrSpread(params.step_h, image.height, cells.height)),
      step_w(StepOrSpread(params.step_w, image.width, cells.width)) {
  const Tensor input = call.Input(2);
  Require(input.shape.size() == 1 && input.shape[0] == 4, "variances must have shape [4], not ", input.shape);
  type = input.type;
  variances = input.data;
}

}  // namespace caffe2onnx
