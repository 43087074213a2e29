// Finds an image's best scores without sorting, or even revisiting, the rest.
#pragma once

#include <memory>
#include <vector>

#include "common/keys.h"

namespace caffe2onnx::cpu {

// A pyramid of maxima over scores [boxes, classes], built in one vectorised pass. Each level has the scores' own
// layout, cut into rows of several boxes, and its row is the elementwise maximum of kFanOut rows of the level below.
// So an entry belongs to one class, and the best n scores lie under the best n entries of any level.
class Ranking {
 public:
  Ranking(const float* scores, int boxes, int classes, float threshold);

  // The best `wanted` scores above the threshold among these labels, best first.
  std::vector<Key> Best(const std::vector<int>& labels, size_t wanted) const;

 private:
  struct Level {
    const float* values;
    int entries;  // For each class.
  };

  std::vector<Key> TopEntries(const std::vector<int>& labels, float least_score) const;
  std::vector<Key> Children(const std::vector<Key>& parents, const Level& below, float least_score) const;

  int classes_;
  int row_boxes_;  // A power of two.
  float threshold_;
  Keys keys_;                  // For entries too, with an entry's number in place of a box's.
  std::vector<Level> levels_;  // The first is the scores.
  std::unique_ptr<float[]> maxima_;
};

}  // namespace caffe2onnx::cpu
