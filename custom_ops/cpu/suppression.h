// Greedy non-maximum suppression, one candidate at a time.
#pragma once

#include <vector>

#include "common/boxes.h"
#include "cpu/vectorized.h"

namespace caffe2onnx::cpu {

// The boxes that one class has kept so far.
class Suppressor {
 public:
  explicit Suppressor(OverlapLimit limit) : limit_(limit) {}

  // Keeps the box unless it overlaps a kept one too much. Boxes must come best first.
  bool Keep(const Box& box) {
    if (Vectorized([&](auto) { return Suppresses(box); })) return false;
    const size_t lane = kept_++ % kBlockSize;
    if (lane == 0) blocks_.emplace_back();
    Block& block = blocks_.back();
    block.xmin[lane] = box.xmin;
    block.ymin[lane] = box.ymin;
    block.xmax[lane] = box.xmax;
    block.ymax[lane] = box.ymax;
    limit_.TightenAfterKeeping();
    return true;
  }

 private:
  static constexpr int kBlockSize = 16;

  // Unused lanes hold empty boxes, which overlap nothing.
  struct Block {
    float xmin[kBlockSize], ymin[kBlockSize], xmax[kBlockSize], ymax[kBlockSize];
  };

  bool Suppresses(Box box) const {
    for (const Block& block : blocks_) {
      int refusals = 0;
      for (int i = 0; i < kBlockSize; ++i) {
        refusals += !limit_.Allows(Overlap(box, {block.xmin[i], block.ymin[i], block.xmax[i], block.ymax[i]}));
      }
      if (refusals) return true;
    }
    return false;
  }

  OverlapLimit limit_;
  size_t kept_ = 0;
  std::vector<Block> blocks_;
};

}  // namespace caffe2onnx::cpu
