// PriorBox for every device: attributes, shapes, and the corners of one prior.
#pragma once

#include "common/boxes.h"
#include "common/checks.h"

namespace caffe2onnx {

enum class PriorClip : int { kNone, kAllCorners, kOutwardCorners };

// One of the boxes that every cell has. Offsets are in cells, and the rest in pixels.
struct CellBox {
  float offset_x, offset_y, shift_x, shift_y, width, height;
  PriorClip clip;
};

struct PriorBoxParams {
  explicit PriorBoxParams(const Attributes& attributes);

  std::vector<CellBox> table;
  float step_h, step_w;
};

// The checked inputs of one call.
struct PriorGrid {
  PriorGrid(const PriorBoxParams& params, const Call& call);

  Shape OutputShape() const { return {1, 2, int64_t{priors} * 4}; }

  HOST_DEVICE Box Prior(const CellBox* table, int index) const {
    const CellBox& box = table[index % per_cell];
    const int row = index / per_cell / cells.width, column = index / per_cell % cells.width;
    const Box pixels =
        BoxAround((static_cast<float>(column) + box.offset_x) * step_w + box.shift_x,
                  (static_cast<float>(row) + box.offset_y) * step_h + box.shift_y, box.width, box.height);
    const auto width = static_cast<float>(image.width), height = static_cast<float>(image.height);
    const Box prior{pixels.xmin / width, pixels.ymin / height, pixels.xmax / width, pixels.ymax / height};
    if (box.clip == PriorClip::kAllCorners) return Clipped(prior);
    return box.clip == PriorClip::kOutwardCorners ? Bounded(prior, 1, 1) : prior;
  }

  Size cells, image;
  int per_cell, priors;
  float step_h, step_w;
  Type type;  // Of the variances and the output.
  const void* variances;
};

}  // namespace caffe2onnx
