// Caffe suppresses every class in full and then keeps the best keep_top_k. Whether a candidate survives depends only
// on better candidates of its class, so taking all classes in one descending order and stopping at keep_top_k
// survivors gives the same rows, and decodes only the boxes that it reaches.
#include "common/detection_output.h"

#include <algorithm>
#include <utility>

#include "cpu/kernels.h"
#include "cpu/ranking.h"
#include "cpu/suppression.h"

namespace caffe2onnx::cpu {
namespace {

struct Detection {
  int label;
  float score;
  Box box;
};

// A stable counting sort.
std::vector<Detection> ByLabel(const std::vector<Detection>& detections, int classes) {
  std::vector<size_t> places(classes);
  for (const Detection& detection : detections) ++places[detection.label];
  size_t total = 0;
  for (size_t& place : places) place = std::exchange(total, total + place);
  std::vector<Detection> sorted(total);
  for (const Detection& detection : detections) sorted[places[detection.label]++] = detection;
  return sorted;
}

class ImageDetector {
 public:
  ImageDetector(const DetectionBatch& batch, int image)
      : batch_(batch),
        image_(image),
        ranking_(batch.Scores(image), batch.priors, batch.classes, batch.confidence_threshold),
        per_class_(Min(batch.top_k, batch.priors)),
        classes_(batch.classes, {Suppressor(batch.overlap), 0}) {}

  // In Caffe's order: ascending label, then descending score.
  std::vector<Detection> Detect() {
    std::vector<int> labels;
    labels.reserve(batch_.classes);
    for (int label = 0; label < batch_.classes; ++label) {
      if (label != batch_.background) labels.push_back(label);
    }
    if (labels.size() * per_class_ <= Limit()) {
      // Nothing can stop early, and one class at a time sorts less.
      for (const int label : labels) Walk({label});
    } else {
      Walk(labels);
    }
    return ByLabel(found_, batch_.classes);
  }

 private:
  struct Class {
    Suppressor suppressor;
    size_t reached;
  };

  size_t Limit() const { return batch_.keep_top_k; }

  // Takes these labels' candidates best first, in ever larger rounds, since how many will be suppressed is unknown.
  void Walk(std::vector<int> labels) {
    const Keys keys{batch_.priors};
    Key last = ~Key{0};
    for (size_t wanted = Min(Limit() + Limit() / 2, labels.size() * per_class_); !labels.empty(); wanted *= 4) {
      const std::vector<Key> round = ranking_.Best(labels, wanted);
      PrefetchBoxes(round);
      if (found_.empty()) found_.reserve(round.size());
      for (const Key key : round) {
        if (key >= last) continue;
        last = key;
        const int label = keys.Label(key);
        if (classes_[label].reached++ >= per_class_) continue;
        const Box box = batch_.DecodedBox(image_, label, keys.Index(key));
        if (classes_[label].suppressor.Keep(box)) found_.push_back({label, ScoreOf(key), box});
        if (found_.size() == Limit()) return;
      }
      if (round.empty() || round.size() < wanted) return;
      const auto finished = [&](int label) { return classes_[label].reached >= per_class_; };
      labels.erase(std::remove_if(labels.begin(), labels.end(), finished), labels.end());
    }
  }

  // The candidates' boxes lie far apart, and memory serves many loads at once much faster than one after another.
  void PrefetchBoxes(const std::vector<Key>& candidates) const {
    const Keys keys{batch_.priors};
    for (const Key key : candidates) {
      Prefetch(batch_.Location(image_, keys.Label(key), keys.Index(key)));
      Prefetch(batch_.Corners(image_, keys.Index(key)));
      Prefetch(batch_.Variances(image_, keys.Index(key)));
    }
  }

  const DetectionBatch& batch_;
  int image_;
  Ranking ranking_;
  size_t per_class_;
  std::vector<Class> classes_;
  std::vector<Detection> found_;
};

void Run(const DetectionBatch& batch, Call& call) {
  std::vector<std::vector<Detection>> found(batch.priors ? batch.images : 0);
  call.ParallelFor(static_cast<int>(found.size()),
                   [&](int image) { found[image] = ImageDetector(batch, image).Detect(); });
  int64_t total = 0;
  for (const auto& detections : found) total += detections.size();

  float* row = call.Output<float>(0, batch.OutputShape(total));
  for (int image = 0; image < batch.images; ++image) {
    if (total == 0) {
      batch.WritePlaceholder(image, row + image * batch.kRowSize);
      continue;
    }
    for (const Detection& detection : found[image]) {
      batch.WriteRow(image, detection.label, detection.score, detection.box, row);
      row += batch.kRowSize;
    }
  }
}

}  // namespace

Kernel DetectionOutput(const Attributes& attributes) {
  return [params = DetectionParams(attributes)](Call& call) { Run(DetectionBatch(params, call), call); };
}

}  // namespace caffe2onnx::cpu
