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

// As many neighbouring cells of one anchor as V has lanes. They lie side by side in each channel.
template <class V>
struct Strip {
  int image, anchor, first_cell;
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

  template <class V>
  HOST_DEVICE int Offset(Strip<V> strip) const {
    return (strip.image * anchors + strip.anchor) * Channels() * Cells() + strip.first_cell;
  }

  // One of the five channels before the classes. The logistic function applies to x, y and objectness.
  template <class V>
  HOST_DEVICE V Activated(Strip<V> strip, int channel) const {
    const V raw = Load<V>(x + Offset(strip) + channel * Cells());
    return new_coords || channel == kWidth || channel == kHeight ? raw : Logistic(raw);
  }

  // Writes centres as fractions of the grid, and sizes as fractions of `norm`.
  template <class V>
  HOST_DEVICE void DecodeBoxes(Strip<V> strip, const float* anchor_sizes, Size norm, Planes out) const {
    float rows[kLanes<V>], columns[kLanes<V>];
    int row = strip.first_cell / grid.width, column = strip.first_cell % grid.width;
    for (int i = 0; i < kLanes<V>; ++i) {
      rows[i] = static_cast<float>(row);
      columns[i] = static_cast<float>(column);
      if (++column == grid.width) column = 0, ++row;
    }
    Store(Side(Activated(strip, kWidth), anchor_sizes[2 * strip.anchor], norm.width), out[kWidth]);
    Store(Side(Activated(strip, kHeight), anchor_sizes[2 * strip.anchor + 1], norm.height), out[kHeight]);
    Store(Centre(Activated(strip, kX), Load<V>(columns), grid.width), out[kX]);
    Store(Centre(Activated(strip, kY), Load<V>(rows), grid.height), out[kY]);
  }

  // Writes score(probability) for each class. Several short loops run faster than one long chain of operations.
  template <class V, class Score>
  HOST_DEVICE void ScoreClasses(Strip<V> strip, Planes out, Score score) const {
    const int count = classes, stride = Cells();
    const float* first = x + Offset(strip);
    const auto raw = [=](int k) { return LoadAndPrefetch<V>(first + (kFirstClass + k) * stride); };
    if (class_activation == ClassActivation::kNone) {
      for (int k = 0; k < count; ++k) Store(score(raw(k)), out[k]);
    } else if (class_activation == ClassActivation::kLogistic) {
      for (int k = 0; k < count; ++k) Store(Exp(-raw(k)), out[k]);
      for (int k = 0; k < count; ++k) Store(score(1.f / (1.f + Load<V>(out[k]))), out[k]);
    } else {
      V largest = raw(0), sum{};
      for (int k = 1; k < count; ++k) largest = Max(largest, raw(k));
      for (int k = 0; k < count; ++k) {
        const V power = Exp(raw(k) - largest);
        Store(power, out[k]);
        sum += power;
      }
      const V share = 1.f / sum;
      for (int k = 0; k < count; ++k) Store(score(Load<V>(out[k]) * share), out[k]);
    }
  }

  const float* x;
  int images, anchors, classes;
  Size grid;
  bool new_coords;
  ClassActivation class_activation;
  float scale_x_y;

 private:
  // A strip reads from more places at once than a CPU's own prefetcher follows.
  template <class V>
  HOST_DEVICE static V LoadAndPrefetch(const float* values) {
    Prefetch(values, 32);
    return Load<V>(values);
  }

  template <class V>
  HOST_DEVICE V Centre(V within_cell, V cell, int cells) const {
    return (cell + ((within_cell - 0.5f) * scale_x_y + 0.5f)) / static_cast<float>(cells);
  }

  template <class V>
  HOST_DEVICE V Side(V predicted, float anchor, int norm) const {
    return (new_coords ? predicted * predicted * 4.f : Exp(predicted)) * anchor / static_cast<float>(norm);
  }
};

}  // namespace caffe2onnx
