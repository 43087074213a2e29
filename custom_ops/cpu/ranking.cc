#include "cpu/ranking.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "cpu/vectorized.h"

namespace caffe2onnx::cpu {
namespace {

constexpr int kFanOutBits = 4, kFanOut = 1 << kFanOutBits;
constexpr int kShortestRow = 128;  // In values; shorter rows would spend their time entering and leaving the loop.

std::vector<float> RowMaxima(const float* values, size_t count, size_t row_size) {
  const size_t group_size = row_size * kFanOut;
  std::vector<float> maxima((count + group_size - 1) / group_size * row_size, -INFINITY);
  Vectorized([&](auto) {
    for (size_t start = 0; start < count; start += row_size) {
      float* largest = &maxima[start / group_size * row_size];
      const size_t size = std::min(row_size, count - start);
      for (size_t i = 0; i < size; ++i) largest[i] = Max(largest[i], values[start + i]);  // Passes over NaN.
    }
  });
  return maxima;
}

// Drops all but the greatest `count`, and returns the least of those.
template <class T>
T KeepGreatest(std::vector<T>& values, size_t count) {
  std::nth_element(values.begin(), values.begin() + (count - 1), values.end(), std::greater<>());
  values.resize(count);
  return values.back();
}

}  // namespace

// Collects the keys at or above a cut, which rises as better keys turn up.
class Ranking::Search {
 public:
  Search(const Ranking& ranking, size_t wanted, float least_score)
      : ranking_(ranking), keys_{ranking.levels_[0].entries}, wanted_(wanted), cut_(LowestKey(least_score)) {}

  // Looks under the entries first, first + step, ... before `end`, of one label on one level.
  void Visit(int level, int label, int64_t first, int64_t end, int64_t step) {
    const float* values = ranking_.levels_[level].values + label;
    const int64_t classes = ranking_.classes_, row_boxes = ranking_.row_boxes_;
    const float least_score = ScoreOf(cut_);
    for (int64_t entry = first; entry < end; entry += step) {
      const float score = values[entry * classes];
      if (!(score >= least_score)) continue;
      const int64_t column = entry & (row_boxes - 1), row_start = entry - column;
      // No key under an entry beats that of its first box, so even a sea of equal scores is passed over.
      const Key best = keys_.Of(score, label, static_cast<int>((row_start << kFanOutBits * level) + column));
      if (best < cut_) continue;
      if (level == 0) {
        Add(best);
      } else {
        const int64_t child = row_start * kFanOut + column;
        const int64_t children_end =
            std::min<int64_t>(child + kFanOut * row_boxes, ranking_.levels_[level - 1].entries);
        Visit(level - 1, label, child, children_end, row_boxes);
      }
    }
  }

  std::vector<Key> Finish() {
    if (found_.size() > wanted_) KeepGreatest(found_, wanted_);
    std::sort(found_.begin(), found_.end(), std::greater<>());
    return std::move(found_);
  }

 private:
  void Add(Key key) {
    found_.push_back(key);
    if (found_.size() / 2 >= wanted_) cut_ = KeepGreatest(found_, wanted_);
  }

  const Ranking& ranking_;
  Keys keys_;
  size_t wanted_;
  Key cut_;
  std::vector<Key> found_;
};

Ranking::Ranking(const float* scores, int boxes, int classes, float threshold)
    : classes_(classes), row_boxes_(8), threshold_(threshold), levels_{{scores, boxes}} {
  while (int64_t{row_boxes_} * classes < kShortestRow) row_boxes_ *= 2;
  while (levels_.back().entries > row_boxes_) {
    const Level below = levels_.back();
    const size_t width = classes;
    maxima_.push_back(RowMaxima(below.values, below.entries * width, row_boxes_ * width));
    levels_.push_back({maxima_.back().data(), static_cast<int>(maxima_.back().size() / width)});
  }
}

std::vector<Key> Ranking::Best(const std::vector<int>& labels, size_t wanted) const {
  if (wanted == 0 || threshold_ == INFINITY) return {};
  float least_score = std::nextafter(threshold_, INFINITY);

  // Each maximum is itself a score, so the wanted-th greatest on any level is a safe cut. The highest level that
  // has enough entries gives it most cheaply.
  int level = static_cast<int>(levels_.size()) - 1;
  while (level > 0 && levels_[level].entries * labels.size() <= wanted) --level;
  if (level > 0) {
    std::vector<float> maxima(levels_[level].entries * labels.size() + 1);
    size_t count = 0;
    for (int entry = 0; entry < levels_[level].entries; ++entry) {
      const float* values = levels_[level].values + static_cast<size_t>(entry) * classes_;
      for (const int label : labels) {
        maxima[count] = values[label];
        count += values[label] >= least_score;
      }
    }
    maxima.resize(count);
    if (count >= wanted) least_score = KeepGreatest(maxima, wanted);
  }

  Search search(*this, wanted, least_score);
  const int top = static_cast<int>(levels_.size()) - 1;
  for (const int label : labels) search.Visit(top, label, 0, levels_[top].entries, 1);
  return search.Finish();
}

}  // namespace caffe2onnx::cpu
