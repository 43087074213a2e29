// What Region and YoloBox share, on every device: a YOLO head's layout, its activations and its box decoding.
#pragma once

#include "common/boxes.h"
#include "common/checks.h"

namespace caffe2onnx {

enum class ClassActivation : int { kNone, kSoftmax, kLogistic };

// The channels of one anchor, which are also the columns of Region's rows.
enum Channel : int { kX, kY, kWidth, kHeight, kObjectness, kFirstClass };

struct YoloParams {
  explicit YoloParams(const Attributes& attributes);

  std::vector<float> anchors;  // Pairs of width and height.
  int classes;
  bool new_coords;  // The net has applied every activation itself.
  ClassActivation class_activation;
  float scale_x_y;
};

// Neighbouring cells of one anchor, which lie side by side in each channel. The CPU takes many, for its vector
// instructions, and a GPU thread takes one.
struct Strip {
  int image, anchor, first_cell, cells;
};

// Where a strip's results go: channel c of its i-th cell is at data[c * stride + i].
struct Planes {
  float* data;
  int stride;

  HOST_DEVICE float* operator[](int channel) const { return data + channel * stride; }
  HOST_DEVICE Planes From(int channel) const { return {(*this)[channel], stride}; }
};

// The checked input of one call.
struct YoloHead {
  YoloHead(const YoloParams& params, const Tensor& input);

  HOST_DEVICE int Cells() const { return grid.height * grid.width; }
  HOST_DEVICE int Boxes() const { return Cells() * anchors; }
  HOST_DEVICE int Channels() const { return kFirstClass + classes; }

  HOST_DEVICE int Offset(const Strip& strip) const {
    return (strip.image * anchors + strip.anchor) * Channels() * Cells() + strip.first_cell;
  }
  HOST_DEVICE const float* Input(const Strip& strip, int channel) const {
    return x + Offset(strip) + channel * Cells();
  }

  // Writes the five channels before the classes, with the logistic function applied to x, y and objectness.
  HOST_DEVICE void ActivateBoxes(const Strip& strip, Planes out) const {
    for (int channel = 0; channel < kFirstClass; ++channel) {
      const bool raw = new_coords || channel == kWidth || channel == kHeight;
      const float* in = Input(strip, channel);
      for (int i = 0; i < strip.cells; ++i) out[channel][i] = raw ? in[i] : Logistic(in[i]);
    }
  }

  // Writes centres as fractions of the grid, sizes as fractions of `norm`, and objectness.
  HOST_DEVICE void DecodeBoxes(const Strip& strip, const float* anchor_sizes, Size norm, Planes out) const {
    ActivateBoxes(strip, out);
    int row = strip.first_cell / grid.width, column = strip.first_cell % grid.width;
    for (int i = 0; i < strip.cells; ++i) {
      out[kX][i] = Centre(out[kX][i], column, grid.width);
      out[kY][i] = Centre(out[kY][i], row, grid.height);
      if (++column == grid.width) column = 0, ++row;
    }
    for (int axis = 0; axis < 2; ++axis) {
      const float anchor = anchor_sizes[2 * strip.anchor + axis];
      const auto divisor = static_cast<float>(axis ? norm.height : norm.width);
      const bool squared = new_coords;
      float* size = out[kWidth + axis];
      for (int i = 0; i < strip.cells; ++i)
        size[i] = (squared ? size[i] * size[i] * 4 : Exp(size[i])) * anchor / divisor;
    }
  }

  // Writes score(i, probability) for each class of each cell i of the strip.
  template <int kMostCells, class Score>
  HOST_DEVICE void ScoreClasses(const Strip& strip, Planes out, Score score) const {
    const int cells = kMostCells == 1 ? 1 : strip.cells;
    const auto each = [&](auto visit) {
      for (int k = 0; k < classes; ++k) {
        const float* in = Input(strip, kFirstClass + k);
        float* result = out[k];
        for (int i = 0; i < cells; ++i) visit(i, in[i], result[i]);
      }
    };
    if (class_activation == ClassActivation::kNone) {
      each([&](int i, float in, float& result) { result = score(i, in); });
    } else if (class_activation == ClassActivation::kLogistic) {
      each([&](int i, float in, float& result) { result = score(i, Logistic(in)); });
    } else {
      float largest[kMostCells], sum[kMostCells];
      for (int i = 0; i < cells; ++i) largest[i] = Input(strip, kFirstClass)[i], sum[i] = 0;
      each([&](int i, float in, float&) { largest[i] = Max(largest[i], in); });
      each([&](int i, float in, float& result) { sum[i] += result = Exp(in - largest[i]); });
      each([&](int i, float, float& result) { result = score(i, result / sum[i]); });
    }
  }

  const float* x;
  int images, anchors, classes;
  Size grid;
  bool new_coords;
  ClassActivation class_activation;
  float scale_x_y;

 private:
  HOST_DEVICE float Centre(float within_cell, int cell, int cells) const {
    return (static_cast<float>(cell) + ((within_cell - 0.5f) * scale_x_y + 0.5f)) / static_cast<float>(cells);
  }
};

}  // namespace caffe2onnx
