// Walks a YOLO head in strips of cells, which are computed channel by channel and then turned into rows.
#pragma once

#include <memory>

#include "common/yolo.h"
#include "cpu/vectorized.h"

namespace caffe2onnx::cpu {

// With 80 classes, a strip's results still fit in the first-level cache.
constexpr int kStripCells = 64;

// Calls visit(strip, buffer) for all of one image; the buffer has room for every channel of a strip.
template <class Visit>
void ForEachStrip(const YoloHead& head, int image, Visit visit) {
  const int stride = Min(kStripCells, head.Cells());
  const std::unique_ptr<float[]> buffer(new float[static_cast<size_t>(head.Channels()) * stride]);
  Vectorized([&] {
    for (int first = 0; first < head.Cells(); first += kStripCells) {
      for (int anchor = 0; anchor < head.anchors; ++anchor) {
        visit(Strip{image, anchor, first, Min(kStripCells, head.Cells() - first)}, Planes{buffer.get(), stride});
      }
    }
  });
}

// Writes channel c of cell i to rows[i * row_stride + c].
inline void WriteRows(Planes planes, int channels, int cells, float* rows, int row_stride) {
  for (int i = 0; i < cells; ++i) {
    for (int channel = 0; channel < channels; ++channel) rows[i * row_stride + channel] = planes[channel][i];
  }
}

}  // namespace caffe2onnx::cpu
