// Walks a YOLO head in strips of cells, which are computed channel by channel and then turned into rows.
#pragma once

#include <vector>

#include "common/yolo.h"
#include "cpu/vectorized.h"

#ifdef __SSE__
#include <xmmintrin.h>
#endif

namespace caffe2onnx::cpu {

template <class V, class Visit>
void ForEachStripOf(const YoloHead& head, int image, Visit visit) {
  std::vector<float> buffer(static_cast<size_t>(head.Channels()) * kLanes<V>);
  for (int anchor = 0; anchor < head.anchors; ++anchor) {
    for (int first = 0; first < head.Cells(); first += kLanes<V>) {
      // The last strip steps back to be whole, and repeats a few cells.
      visit(Strip<V>{image, anchor, Min(first, head.Cells() - kLanes<V>)}, Planes{buffer.data(), kLanes<V>});
    }
  }
}

// Calls visit(strip, buffer) for all of one image; the buffer has room for every channel of a strip.
template <class Visit>
void ForEachStrip(const YoloHead& head, int image, Visit visit) {
  Vectorized([&](auto width) {
    using V = typename decltype(width)::Vector;
    head.Cells() < kLanes<V> ? ForEachStripOf<float>(head, image, visit) : ForEachStripOf<V>(head, image, visit);
  });
}

// Writes channel c of a strip's cell i to rows[i * row_stride + c].
template <class V>
void WriteRows(Strip<V>, Planes planes, int channels, float* rows, ptrdiff_t row_stride) {
  int channel = 0;
#ifdef __SSE__
  for (; kLanes<V> >= 4 && channel + 4 <= channels; channel += 4) {
    for (int i = 0; i < kLanes<V>; i += 4) {
      __m128 block[4];
      for (int j = 0; j < 4; ++j) block[j] = _mm_loadu_ps(planes[channel + j] + i);
      _MM_TRANSPOSE4_PS(block[0], block[1], block[2], block[3]);
      for (int j = 0; j < 4; ++j) _mm_storeu_ps(rows + (i + j) * row_stride + channel, block[j]);
    }
  }
#endif
  for (; channel < channels; ++channel) {
    for (int i = 0; i < kLanes<V>; ++i) rows[i * row_stride + channel] = planes[channel][i];
  }
}

}  // namespace caffe2onnx::cpu
