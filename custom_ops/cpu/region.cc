#include "common/region.h"

#include <algorithm>
#include <functional>

#include "common/keys.h"
#include "cpu/kernels.h"
#include "cpu/strips.h"
#include "cpu/suppression.h"

namespace caffe2onnx::cpu {
namespace {

// Adds the keys of a decoded strip's scores that are above the threshold.
template <class V>
void CollectCandidates(const RegionHead& head, Strip<V> strip, Planes scores, std::vector<Key>& candidates) {
  V best = V{} - INFINITY;
  for (int label = 0; label < head.classes; ++label) best = Max(best, Load<V>(scores[label]));
  if (!AnyAbove(best, head.thresh)) return;
  float best_of_cell[kLanes<V>];
  Store(best, best_of_cell);
  const Keys keys{head.Boxes()};
  for (int i = 0; i < kLanes<V>; ++i) {
    if (best_of_cell[i] <= head.thresh) continue;
    const int box = (strip.first_cell + i) * head.anchors + strip.anchor;
    for (int label = 0; label < head.classes; ++label) {
      if (scores[label][i] > head.thresh) candidates.push_back(keys.Of(scores[label][i], label, box));
    }
  }
}

// Zeroes the scores that a better box of the same class suppresses.
void Suppress(const RegionHead& head, std::vector<Key> candidates, float* rows) {
  std::sort(candidates.begin(), candidates.end(), std::greater<>());
  candidates.erase(std::unique(candidates.begin(), candidates.end()), candidates.end());  // Strips can overlap.
  std::vector<Suppressor> suppressors(head.classes, Suppressor(head.overlap));
  const Keys keys{head.Boxes()};
  for (const Key key : candidates) {
    const int label = keys.Label(key);
    float* row = rows + keys.Index(key) * head.Channels();
    if (!suppressors[label].Keep(head.SuppressionBox(row))) row[kFirstClass + label] = 0;
  }
}

void Decode(const RegionHead& head, const float* anchor_sizes, int image, float* output) {
  std::vector<Key> candidates;
  ForEachStrip(head, image, [&](auto strip, Planes planes) {
    head.Decode(strip, anchor_sizes, planes);
    WriteRows(strip, planes, head.Channels(), output + head.RowOffset(strip), head.anchors * head.Channels());
    if (head.suppress) CollectCandidates(head, strip, planes.From(kFirstClass), candidates);
  });
  if (!candidates.empty()) Suppress(head, std::move(candidates), output + image * head.Boxes() * head.Channels());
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
