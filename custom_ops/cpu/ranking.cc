#include "cpu/ranking.h"

#include <algorithm>
#include <cmath>

#include "cpu/masks.h"
#include "cpu/sorting.h"
#include "cpu/vectorized.h"

namespace caffe2onnx::cpu {
namespace {

constexpr int kFanOut = kMaskLanes;
constexpr int kFloatsInCacheLine = 16;
constexpr int kShortestRow = 128;  // In values; shorter rows would spend their time entering and leaving the loop.

// The maxima of whole groups of kFanOut rows. A row is a whole number of vectors.
void GroupMaxima(const float* values, size_t groups, size_t row_size, float* maxima) {
  Vectorized([=](auto width) {
    using V = typename decltype(width)::Vector;
    for (size_t group = 0; group < groups; ++group) {
      const float* rows = values + group * kFanOut * row_size;
      for (size_t column = 0; column < row_size; column += kLanes<V>) {
        // The next group, in the order of its addresses.
        const size_t ahead = (row_size + column) * kFanOut;
        for (int i = 0; i < kFanOut * kLanes<V>; i += kFloatsInCacheLine) Prefetch(rows, ahead + i);
        V largest = V{} - INFINITY;
        for (int row = 0; row < kFanOut; ++row) largest = Max(largest, Load<V>(rows + row * row_size + column));
        Store(largest, maxima + group * row_size + column);
      }
    }
  });
}

// Passes over NaN, as Max does.
void RowMaxima(const float* values, size_t count, size_t row_size, float* maxima) {
  const size_t group_size = kFanOut * row_size, whole_groups = count / group_size;
  GroupMaxima(values, whole_groups, row_size, maxima);
  if (count % group_size == 0) return;
  float* largest = maxima + whole_groups * row_size;
  std::fill_n(largest, row_size, -INFINITY);
  for (size_t start = whole_groups * group_size; start < count; start += row_size) {
    const size_t size = Min(row_size, count - start);
    for (size_t i = 0; i < size; ++i) largest[i] = Max(largest[i], values[start + i]);
  }
}

int EntriesAbove(int entries, int row_boxes) { return ((entries - 1) / (kFanOut * row_boxes) + 1) * row_boxes; }

}  // namespace

Ranking::Ranking(const float* scores, int boxes, int classes, float threshold)
    : classes_(classes), row_boxes_(8), threshold_(threshold), keys_{boxes}, levels_{{scores, boxes}} {
  const size_t width = classes;
  while (row_boxes_ * width < kShortestRow) row_boxes_ *= 2;
  size_t all_entries = 0;
  while (levels_.back().entries > row_boxes_ * kFanOut / 2) {
    levels_.push_back({nullptr, EntriesAbove(levels_.back().entries, row_boxes_)});
    all_entries += levels_.back().entries;
  }
  maxima_.reset(new float[all_entries * width]);
  float* maxima = maxima_.get();
  for (size_t level = 1; level < levels_.size(); ++level) {
    const Level& below = levels_[level - 1];
    RowMaxima(below.values, below.entries * width, row_boxes_ * width, maxima);
    levels_[level].values = maxima;
    maxima += levels_[level].entries * width;
  }
}

std::vector<Key> Ranking::Best(const std::vector<int>& labels, size_t wanted) const {
  if (wanted == 0 || threshold_ == INFINITY) return {};
  float least_score = std::nextafter(threshold_, INFINITY);
  std::vector<Key> found = TopEntries(labels, least_score);
  for (auto below = levels_.rbegin() + 1; below != levels_.rend(); ++below) {
    if (found.size() > wanted) {
      const Key cut = CutForGreatest(found, wanted);
      // The boxes under one row's entries are interleaved, so among equal scores the whole row has to stay.
      DropBelow(found, cut - row_boxes_);
      least_score = ScoreOf(cut);
    }
    found = Children(found, *below, least_score);
  }
  if (found.size() / 2 > wanted) DropBelow(found, CutForGreatest(found, wanted));
  SortDescending(found);
  found.resize(Min(found.size(), wanted));
  return found;
}

std::vector<Key> Ranking::TopEntries(const std::vector<int>& labels, float least_score) const {
  const Level top = levels_.back();
  std::vector<Key> found(labels.size() * top.entries);
  size_t count = 0;
  for (const int label : labels) {
    for (int entry = 0; entry < top.entries; ++entry) {
      // Writing every key, and overwriting those that fail, costs less than a mispredicted branch.
      const float score = top.values[entry * classes_ + label];
      found[count] = keys_.Of(score, label, entry);
      count += score >= least_score;
    }
  }
  found.resize(count);
  return found;
}

// The entries under these parents that reach the least score.
std::vector<Key> Ranking::Children(const std::vector<Key>& parents, const Level& below, float least_score) const {
  struct Siblings {
    int label, first_entry;
    Mask reaching;
  };
  const ptrdiff_t stride = ptrdiff_t{row_boxes_} * classes_;
  // All the loads come first, since a mispredicted branch between them would keep them from overlapping.
  std::vector<Siblings> groups(parents.size());
  Vectorized([&](auto) {
    for (size_t i = 0; i < parents.size(); ++i) {
      const int label = keys_.Label(parents[i]), entry = keys_.Index(parents[i]), column = entry & (row_boxes_ - 1);
      const int first = (entry - column) * kFanOut + column, remaining = below.entries - first;
      const float* scores = below.values + first * classes_ + label;
      const auto reaches = [=](int row) { return scores[row * stride] >= least_score; };
      const bool is_whole = remaining > (kFanOut - 1) * row_boxes_;
      groups[i] = {label, first, is_whole ? MaskOf(reaches) : MaskOf(reaches, (remaining - 1) / row_boxes_ + 1)};
    }
  });

  std::vector<Key> found;
  found.reserve(2 * parents.size());
  for (const Siblings& group : groups) {
    ForEachLane(group.reaching, [&](int row) {
      const int entry = group.first_entry + row * row_boxes_;
      found.push_back(keys_.Of(below.values[entry * classes_ + group.label], group.label, entry));
    });
  }
  return found;
}

}  // namespace caffe2onnx::cpu
