#include "common/region.h"
#include "cuda/kernels.h"
#include "cuda/strips.cuh"
#include "cuda/suppression.cuh"

namespace caffe2onnx::cuda {
namespace {

__global__ void Activate(RegionHead head, float* output) {
  ForEachStrip(head, [&](Strip<float> strip) { head.Activate(strip, output); });
}

__global__ void DecodeRows(RegionHead head, const float* anchor_sizes, float* output) {
  ForEachStrip(head,
               [&](Strip<float> strip) { head.Decode(strip, anchor_sizes, {output + head.RowOffset(strip), 1}); });
}

// A block for each image and class. It zeroes the class's column, and then writes back the survivors' scores.
__global__ void __launch_bounds__(kBlockThreads)
    SuppressClasses(RegionHead head, SuppressionScratch scratch, float* output) {
  const int image = blockIdx.x / head.classes, label = blockIdx.x % head.classes, stride = head.Channels();
  float* rows = output + image * head.Boxes() * stride;
  float* column = rows + kFirstClass + label;
  const int kept =
      BlockSuppressor(scratch, head.overlap).Run({column, stride, label, head.thresh}, head.Boxes(), [&](int box) {
        return RegionHead::SuppressionBox(rows + box * stride);
      });
  ForEachInBlock(head.Boxes(), [&](int box) { column[box * stride] = 0; });
  __syncthreads();
  ForEachInBlock(kept, [&](int i) {
    const Key key = scratch.KeptKeys(blockIdx.x)[i];
    column[Keys{head.Boxes()}.Index(key) * stride] = ScoreOf(key);
  });
}

}  // namespace

Kernel Region(const Attributes& attributes) {
  return [params = RegionParams(attributes)](Call& call) {
    const RegionHead head(params, call);
    float* output = call.Output<float>(0, head.OutputShape());
    const int boxes = head.images * head.Boxes();
    if (head.decode) {
      LaunchItems(call, boxes, DecodeRows, head, Upload(call, params.anchors), output);
    } else {
      LaunchItems(call, boxes, Activate, head, output);
    }
    if (head.suppress && boxes > 0) {
      const int lists = head.images * head.classes;
      LaunchBlocks(call, lists, SuppressClasses, head, SuppressionScratch(call, lists, head.Boxes(), head.Boxes()),
                   output);
    }
  };
}

}  // namespace caffe2onnx::cuda
