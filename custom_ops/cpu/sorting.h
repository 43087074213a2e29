// Sorting and selection with few branches. On new input a CPU mispredicts half the branches of std::sort and
// std::nth_element, which makes those several times as slow.
#pragma once

#include <vector>

#include "common/keys.h"

namespace caffe2onnx::cpu {

void SortDescending(std::vector<Key>& keys);

// A value that `wanted` of these distinct keys reach, or a few more. There must be at least that many, and one.
Key CutForGreatest(const std::vector<Key>& keys, size_t wanted);

void DropBelow(std::vector<Key>& keys, Key cut);

}  // namespace caffe2onnx::cpu
