#include "common/region.h"

#include "cpu/kernels.h"
#include "cpu/ranking.h"
#include "cpu/strips.h"
#include "cpu/suppression.h"

namespace caffe2onnx::cpu {
namespace {

void Decode(const RegionHead& head, const float* anchor_sizes, int image, float* output) {
  ForEachStrip(head, image, [&](const Strip& strip, Planes planes) {
    head.DecodeBoxes(strip, anchor_sizes, head.norm, planes);
    head.Score<kStripCells>(strip, planes);
    WriteRows(planes, head.Channels(), strip.cells, output + head.RowOffset(strip), head.anchors * head.Channels());
  });
}

// Zeroes the scores that a better box of the same class suppresses.
void Suppress(const RegionHead& head, float* rows) {
  const Ranking ranking(rows, head.Boxes(), head.Channels(), head.thresh);
  const Keys keys{head.Boxes()};
  for (int column = kFirstClass; column < head.Channels(); ++column) {
    Suppressor suppressor(head.overlap);
    for (const Key key : ranking.Best({column}, head.Boxes())) {
      float* row = rows + keys.Index(key) * head.Channels();
      if (!suppressor.Keep(head.SuppressionBox(row))) row[column] = 0;
    }
  }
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
        ForEachStrip(head, image, [&](const Strip& strip, Planes) { head.Activate<kStripCells>(strip, output); });
      }
      if (head.suppress) Suppress(head, output + image * head.Boxes() * head.Channels());
    });
  };
}

}  // namespace caffe2onnx::cpu
