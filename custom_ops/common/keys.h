// The one order of candidates, on every path: higher score, then lower label, then lower box index.
#pragma once

#include "common/arithmetic.h"

namespace caffe2onnx {

// A candidate as one integer; the better candidate has the greater key. Keys within an image are distinct, so no
// result depends on a sort's stability or on the order of atomics. No candidate's key is 0 or has every bit set.
using Key = uint64_t;

// The lowest key that this score can have. The score may not be NaN.
HOST_DEVICE inline Key LowestKey(float score) {
  const uint32_t bits = BitCast<uint32_t>(score + 0.f);  // The addition makes -0 tie with 0.
  return Key{bits >> 31 ? ~bits : bits | 0x80000000u} << 32;
}

HOST_DEVICE inline float ScoreOf(Key key) {
  const auto bits = static_cast<uint32_t>(key >> 32);
  return BitCast<float>(bits >> 31 ? bits & 0x7fffffffu : ~bits);
}

// Packs and unpacks the keys of an image with this many boxes.
struct Keys {
  int boxes;

  HOST_DEVICE Key Of(float score, int label, int box) const {
    return LowestKey(score) | ~static_cast<uint32_t>(label * boxes + box);
  }
  HOST_DEVICE int Label(Key key) const { return static_cast<int>(~static_cast<uint32_t>(key)) / boxes; }
  HOST_DEVICE int Index(Key key) const { return static_cast<int>(~static_cast<uint32_t>(key)) % boxes; }
};

}  // namespace caffe2onnx
