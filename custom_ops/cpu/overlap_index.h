// Finds the boxes that one box suppresses, without comparing it with all of them.
#pragma once

#include <vector>

#include "common/boxes.h"
#include "cpu/masks.h"

namespace caffe2onnx::cpu {

// A tree in which each node groups boxes of similar size and place. A search skips the groups in which no box can
// overlap enough, and finds exactly what a comparison with every box would. The limit must not tighten.
class OverlapIndex {
 public:
  // The boxes must outlive the index. It is fastest where their centres are fractions of the picture.
  OverlapIndex(const std::vector<Box>& boxes, OverlapLimit limit);

  // Sets the flag of every box that overlaps this one too much, which may include itself.
  void MarkSuppressedBy(int kept, uint8_t* flags) {
    if (answers_[kept].start == kUnknown) Search(kept);
    const int* found = found_.data() + answers_[kept].start;
    for (const int* end = found + answers_[kept].count; found != end; ++found) flags[*found] = 1;
  }

 private:
  static constexpr int kFanOut = kMaskLanes;
  static constexpr size_t kUnknown = SIZE_MAX;

  // What holds for every box of a group.
  struct Bounds {
    Box hull;
    float most_width, most_height, least_area;
  };

  // The bounds of a node's children, one to a lane. Unused lanes are empty, and overlap nothing.
  struct Node {
    float xmin[kFanOut], ymin[kFanOut], xmax[kFanOut], ymax[kFanOut];
    float most_width[kFanOut], most_height[kFanOut], least_area[kFanOut];

    Box Hull(int lane) const { return {xmin[lane], ymin[lane], xmax[lane], ymax[lane]}; }
    void Set(int lane, const Bounds& bounds);
    Bounds OfAll() const;
    float MostOverlap(int lane, const Box& kept) const;
  };

  // A range of found_.
  struct Answer {
    size_t start = kUnknown, count = 0;
  };

  void Search(int kept);

  const std::vector<Box>& boxes_;
  OverlapLimit limit_;
  std::vector<int> leaf_boxes_;  // The boxes in the order of the lowest level's lanes.
  std::vector<std::vector<Node>>
      levels_;                    // From the lowest to the root. Lane i of node n is node n * kFanOut + i below.
  std::vector<int> open_, next_;  // The nodes of a level that a search has to look into.
  std::vector<Mask> masks_;
  std::vector<Answer> answers_;  // Remembered, since all classes share the boxes.
  std::vector<int> found_;
};

}  // namespace caffe2onnx::cpu
