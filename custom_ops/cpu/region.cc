#include "common/region.h"

#include <optional>

#include "common/keys.h"
#include "cpu/kernels.h"
#include "cpu/overlap_index.h"
#include "cpu/sorting.h"
#include "cpu/strips.h"
#include "cpu/suppression.h"

namespace caffe2onnx::cpu {
namespace {

// Comparing candidates with every kept box takes time in the square of their number. Once those squares add up to
// this many for each box, an index is faster.
constexpr size_t kPairsWorthIndexing = 512;

// Marks the boxes of a decoded strip that have a score above the threshold.
template <class V>
void MarkCandidates(const RegionHead& head, Strip<V> strip, Planes scores, std::vector<uint8_t>& is_candidate) {
  V best = V{} - INFINITY;
  for (int label = 0; label < head.classes; ++label) best = Max(best, Load<V>(scores[label]));
  if (!AnyAbove(best, head.thresh)) return;
  float best_of_cell[kLanes<V>];
  Store(best, best_of_cell);
  for (int i = 0; i < kLanes<V>; ++i) {
    is_candidate[(strip.first_cell + i) * head.anchors + strip.anchor] = best_of_cell[i] > head.thresh;
  }
}

// The rows of one image that have a score above the threshold, in their own order.
class Candidates {
 public:
  Candidates(const RegionHead& head, const std::vector<uint8_t>& is_candidate, float* rows) : head_(head) {
    for (int box = 0; box < head.Boxes(); ++box) {
      if (!is_candidate[box]) continue;
      float* row = rows + box * head.Channels();
      boxes_.push_back(head.SuppressionBox(row));
      scores_.push_back(row + kFirstClass);
    }
  }

  // Zeroes the scores that a better box of the same class suppresses.
  void Suppress() {
    std::optional<OverlapIndex> index;
    std::vector<Key> ranked;
    size_t pairs = 0;
    for (int label = 0; label < head_.classes; ++label) {
      Rank(label, ranked);
      if (ranked.size() < 2) continue;
      pairs += ranked.size() * ranked.size();
      if (!index && pairs > kPairsWorthIndexing * boxes_.size()) index.emplace(boxes_, head_.overlap);
      index ? SuppressByIndex(label, ranked, *index) : SuppressByPairs(label, ranked);
    }
  }

 private:
  // One class is ranked at a time, so a key needs no label, and its low half is the box alone.
  static Key KeyOf(float score, size_t box) { return LowestKey(score) | ~static_cast<uint32_t>(box); }
  static int BoxOf(Key key) { return static_cast<int>(~static_cast<uint32_t>(key)); }

  void Rank(int label, std::vector<Key>& ranked) const {
    ranked.resize(scores_.size());
    size_t count = 0;
    for (size_t box = 0; box < scores_.size(); ++box) {
      const float score = scores_[box][label];
      ranked[count] = KeyOf(score, box);
      count += score > head_.thresh;
    }
    ranked.resize(count);
    SortDescending(ranked);
  }

  void SuppressByPairs(int label, const std::vector<Key>& ranked) {
    Suppressor suppressor(head_.overlap);
    for (const Key key : ranked) {
      if (!suppressor.Keep(boxes_[BoxOf(key)])) scores_[BoxOf(key)][label] = 0;
    }
  }

  void SuppressByIndex(int label, const std::vector<Key>& ranked, OverlapIndex& index) {
    std::vector<uint8_t> is_suppressed(boxes_.size());
    for (const Key key : ranked) {
      const int box = BoxOf(key);
      if (is_suppressed[box]) {
        scores_[box][label] = 0;
      } else {
        index.MarkSuppressedBy(box, is_suppressed.data());
      }
    }
  }

  const RegionHead& head_;
  std::vector<Box> boxes_;
  std::vector<float*> scores_;  // Each box's, within the output.
};

void Decode(const RegionHead& head, const float* anchor_sizes, int image, float* output) {
  std::vector<uint8_t> is_candidate(head.suppress ? head.Boxes() : 0);
  ForEachStrip(head, image, [&](auto strip, Planes planes) {
    head.Decode(strip, anchor_sizes, planes);
    WriteRows(strip, planes, head.Channels(), output + head.RowOffset(strip), head.anchors * head.Channels());
    if (head.suppress) MarkCandidates(head, strip, planes.From(kFirstClass), is_candidate);
  });
  if (head.suppress) Candidates(head, is_candidate, output + image * head.Boxes() * head.Channels()).Suppress();
}

}  // namespace

Kernel Region(const Attributes& attributes) {
  return [params = RegionParams(attributes)](Call& call) {
    const RegionHead head(params, call);
    float* output = call.Output<float>(0, head.OutputShape());
    if (head.Cells() == 0) return;
    call.ParallelFor(head.images, [&](int image) {
      if (head.decode) {
        Decode(head, params.anchors.data(), image, output);
      } else {
        ForEachStrip(head, image, [&](auto strip, Planes) { head.Activate(strip, output); });
      }
    });
  };
}

}  // namespace caffe2onnx::cpu
