// Radix selection within a block.
#pragma once

#include "common/keys.h"
#include "cuda/launch.cuh"

namespace caffe2onnx::cuda {

// A cut such that exactly `wanted` of keys[0, count) lie in [cut, ceiling). Every thread of the block must call it.
// At least `wanted` keys must be above 0 and below the ceiling, and those must be distinct; 0 marks an empty place.
__device__ inline Key SelectCut(const Key* keys, int count, Key ceiling, int wanted) {
  constexpr int kDigitBits = 8, kDigits = 1 << kDigitBits;
  constexpr int kGroupSize = 16, kGroups = kDigits / kGroupSize;  // Sums of groups shorten the sum above a digit.
  __shared__ int histogram[kDigits], group_sums[kGroups];
  __shared__ int chosen_digit, still_wanted;

  Key cut = 0, decided = 0;  // `decided` masks the cut's leading digits.
  for (int shift = 64 - kDigitBits; wanted > 0; shift -= kDigitBits) {
    ForEachInBlock(kDigits, [&](int digit) { histogram[digit] = 0; });
    ForEachInBlock(kGroups, [&](int group) { group_sums[group] = 0; });
    __syncthreads();
    ScanInBlock(keys, count, 1, [&](int, Key key) {
      if (key != 0 && key < ceiling && (key & decided) == cut) atomicAdd(&histogram[key >> shift & (kDigits - 1)], 1);
    });
    __syncthreads();
    ForEachInBlock(kDigits, [&](int digit) {
      if (histogram[digit] > 0) atomicAdd(&group_sums[digit / kGroupSize], histogram[digit]);
    });
    __syncthreads();
    ForEachInBlock(kDigits, [&](int digit) {
      if (histogram[digit] == 0) return;
      const int group = digit / kGroupSize;
      int above = 0;
      for (int higher = group + 1; higher < kGroups; ++higher) above += group_sums[higher];
      for (int higher = digit + 1; higher < (group + 1) * kGroupSize; ++higher) above += histogram[higher];
      if (above < wanted && wanted <= above + histogram[digit]) {
        chosen_digit = digit;
        // Once all the keys with this digit are wanted, the lower digits no longer matter.
        still_wanted = wanted == above + histogram[digit] ? 0 : wanted - above;
      }
    });
    __syncthreads();
    cut |= static_cast<Key>(chosen_digit) << shift;
    decided |= Key{kDigits - 1} << shift;
    wanted = still_wanted;
  }
  return cut;
}

}  // namespace caffe2onnx::cuda
