// scores [images, priors, classes] -> kept [images, classes, most_kept] -> row_starts [images * classes + 1]
// -> rows [found, 7]. Only `found` goes to the host.
#include "common/detection_output.h"
#include "cuda/kernels.h"
#include "cuda/suppression.cuh"

namespace caffe2onnx::cuda {
namespace {

// A block for each image and class.
__global__ void __launch_bounds__(kBlockThreads)
    SuppressClasses(DetectionBatch batch, SuppressionScratch scratch, int* counts) {
  const int image = blockIdx.x / batch.classes, label = blockIdx.x % batch.classes;
  int kept = 0;
  if (label != batch.background) {
    const ClassScores scores{batch.Scores(image) + label, batch.classes, label, batch.confidence_threshold};
    kept = BlockSuppressor(scratch, batch.overlap).Run(scores, batch.top_k, [&](int prior) {
      return batch.DecodedBox(image, label, prior);
    });
  }
  ForEachInBlock(scratch.most_kept - kept, [&](int i) { scratch.KeptKeys(blockIdx.x)[kept + i] = 0; });
  if (threadIdx.x == 0) counts[blockIdx.x] = kept;
}

// A block for each image. It shortens the classes' lists until they hold keep_top_k in all.
__global__ void KeepBest(DetectionBatch batch, SuppressionScratch scratch, int* counts) {
  __shared__ int total;
  const int first_list = blockIdx.x * batch.classes;
  if (threadIdx.x == 0) total = 0;
  __syncthreads();
  ForEachInBlock(batch.classes, [&](int label) { atomicAdd(&total, counts[first_list + label]); });
  __syncthreads();
  if (total <= batch.keep_top_k) return;

  const Key cut = SelectCut(scratch.KeptKeys(first_list), batch.classes * scratch.most_kept, ~Key{0}, batch.keep_top_k);
  ForEachInBlock(batch.classes, [&](int label) {
    const Key* keys = scratch.KeptKeys(first_list + label);
    int low = 0, high = counts[first_list + label];
    while (low < high) {
      const int middle = low + (high - low) / 2;
      keys[middle] >= cut ? low = middle + 1 : high = middle;
    }
    counts[first_list + label] = low;
  });
}

// One block. It turns each list's length into its first row, and appends the total.
__global__ void NumberRows(int lists, int* counts) {
  __shared__ int sums[kBlockThreads];
  const int thread = threadIdx.x, share = lists / blockDim.x + 1;
  const int first = Min(thread * share, lists), end = Min(first + share, lists);
  int sum = 0;
  for (int list = first; list < end; ++list) sum += counts[list];
  sums[thread] = sum;
  __syncthreads();
  if (first == end) return;
  int row = 0;
  for (int earlier = 0; earlier < thread; ++earlier) row += sums[earlier];
  for (int list = first; list < end; ++list) {
    const int count = counts[list];
    counts[list] = row;
    row += count;
  }
  if (end == lists) counts[lists] = row;
}

// A block for each image and class.
__global__ void WriteRows(DetectionBatch batch, SuppressionScratch scratch, const int* row_starts, float* rows) {
  const int list = blockIdx.x, first = row_starts[list];
  ForEachInBlock(row_starts[list + 1] - first, [&](int i) {
    batch.WriteRow(list / batch.classes, list % batch.classes, ScoreOf(scratch.KeptKeys(list)[i]),
                   scratch.KeptBoxes(list)[i], rows + (first + i) * DetectionBatch::kRowSize);
  });
}

__global__ void WritePlaceholders(int images, float* rows) {
  ForEachInGrid(images,
                [&](int image) { DetectionBatch::WritePlaceholder(image, rows + image * DetectionBatch::kRowSize); });
}

// Returns whether there was a detection, and so an output.
bool Detect(const DetectionBatch& batch, Call& call) {
  const int most_kept = Min(batch.priors, Min(batch.top_k, batch.keep_top_k));
  if (most_kept == 0 || batch.images == 0) return false;
  const int lists = batch.images * batch.classes;
  const SuppressionScratch scratch(call, lists, batch.priors, most_kept);
  int* counts = call.Scratch<int>(size_t{1} + lists);

  LaunchBlocks(call, lists, SuppressClasses, batch, scratch, counts);
  if (batch.keep_top_k < batch.classes * most_kept) LaunchBlocks(call, batch.images, KeepBest, batch, scratch, counts);
  LaunchBlocks(call, 1, NumberRows, lists, counts);
  const int found = Download(call, counts + lists);
  if (found == 0) return false;
  LaunchBlocks(call, lists, WriteRows, batch, scratch, counts, call.Output<float>(0, batch.OutputShape(found)));
  return true;
}

}  // namespace

Kernel DetectionOutput(const Attributes& attributes) {
  return [params = DetectionParams(attributes)](Call& call) {
    const DetectionBatch batch(params, call);
    if (Detect(batch, call)) return;
    LaunchItems(call, batch.images, WritePlaceholders, batch.images, call.Output<float>(0, batch.OutputShape(0)));
  };
}

}  // namespace caffe2onnx::cuda
