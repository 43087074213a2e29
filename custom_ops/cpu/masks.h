// Sets of up to 16 lanes as bit masks. Testing all lanes and then visiting the few that pass avoids a branch for each.
#pragma once

#include <cstdint>

namespace caffe2onnx::cpu {

using Mask = uint32_t;
constexpr int kMaskLanes = 16;

// Bit i is passes(i), for the first `lanes` lanes.
template <class Test>
Mask MaskOf(Test passes, int lanes = kMaskLanes) {
  // A table, because SSE2 cannot shift each lane by its own distance.
  static constexpr Mask kBits[kMaskLanes] = {1,   2,   4,    8,    16,   32,   64,    128,
                                             256, 512, 1024, 2048, 4096, 8192, 16384, 32768};
  Mask mask = 0;
  // GCC would unroll the loop first, and then fail to vectorise it.
#pragma GCC unroll 1
  for (int i = 0; i < lanes; ++i) mask |= kBits[i] & (passes(i) ? ~Mask{0} : 0);
  return mask;
}

// The mask may not be empty.
inline int FirstLane(Mask mask) {
#ifdef __GNUC__
  return __builtin_ctz(mask);
#else
  int lane = 0;
  while ((mask >> lane & 1) == 0) ++lane;
  return lane;
#endif
}

template <class Visit>
void ForEachLane(Mask mask, Visit visit) {
  for (; mask != 0; mask &= mask - 1) visit(FirstLane(mask));
}

// The lanes of every mask of eight bits.
struct LaneTable {
  int lanes[256][8] = {};
  uint8_t counts[256] = {};

  constexpr LaneTable() {
    for (int mask = 0; mask < 256; ++mask) {
      for (int lane = 0; lane < 8; ++lane) {
        if (mask >> lane & 1) lanes[mask][counts[mask]++] = lane;
      }
    }
  }
};

// Writes first + lane for each lane of the mask, without a branch, and returns the end of those. There must be room
// for kMaskLanes values, however few are in the mask.
inline int* AppendLanes(Mask mask, int first, int* out) {
  static constexpr LaneTable kTable;
  for (int half = 0; half < kMaskLanes; half += 8) {
    const Mask byte = mask >> half & 255;
    for (int i = 0; i < 8; ++i) out[i] = first + half + kTable.lanes[byte][i];
    out += kTable.counts[byte];
  }
  return out;
}

}  // namespace caffe2onnx::cpu
