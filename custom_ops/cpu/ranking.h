// Finds an image's best scores without sorting, or even revisiting, the rest.
#pragma once

#include <vector>

#include "common/keys.h"

namespace caffe2onnx::cpu {

// A pyramid of maxima over scores [boxes, classes], built in one vectorised pass. Each level has the scores' own
// layout, cut into rows of several boxes, and its row is the elementwise maximum of kFanOut rows of the level below.
// So an entry belongs to one class, and a search opens only the entries that can hold a score it wants.
class Ranking {
 public:
  Ranking(const float* scores, int boxes, int classes, float threshold);

  // The best `wanted` scores above the threshold among these ascending labels, best first.
  std::vector<Key> Best(const std::vector<int>& labels, size_t wanted) const;

 private:
  class Search;

  struct Level {
    const float* values;
    int entries;  // For each class.
  };

  int classes_;
  int row_boxes_;
  float threshold_;
  std::vector<Level> levels_;  // The first is the scores.
  std::vector<std::vector<float>> maxima_;
};

}  // namespace caffe2onnx::cpu
