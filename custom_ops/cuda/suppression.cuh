// Greedy non-maximum suppression of one class of one image, by one block. Candidates pass through shared memory a
// chunk at a time, best chunk first, so their number has no limit.
#pragma once

#include "common/boxes.h"
#include "cuda/selection.cuh"

namespace caffe2onnx::cuda {

// Scratch memory for a launch with a block for each image and class.
struct SuppressionScratch {
  SuppressionScratch(Call& call, int blocks, int boxes, int most_kept)
      : boxes(boxes),
        most_kept(most_kept),
        candidates(call.Scratch<Key>(static_cast<size_t>(blocks) * boxes)),
        kept_keys(call.Scratch<Key>(static_cast<size_t>(blocks) * most_kept)),
        kept_boxes(call.Scratch<Box>(static_cast<size_t>(blocks) * most_kept)) {}

  __device__ Key* Candidates(int block) const { return candidates + block * boxes; }
  __device__ Key* KeptKeys(int block) const { return kept_keys + block * most_kept; }
  __device__ Box* KeptBoxes(int block) const { return kept_boxes + block * most_kept; }

  int boxes, most_kept;
  Key* candidates;  // [blocks, boxes], in any order
  Key* kept_keys;   // [blocks, most_kept], best first
  Box* kept_boxes;  // [blocks, most_kept]
};

// One class's scores within an image's [boxes, stride] matrix.
struct ClassScores {
  const float* first;
  int stride;
  int label;
  float threshold;
};

// Every thread of the block must make the same calls. Each holds its own copy of the counts and the limit.
class BlockSuppressor {
 public:
  __device__ BlockSuppressor(const SuppressionScratch& scratch, OverlapLimit limit)
      : keys_{scratch.boxes},
        candidates_(scratch.Candidates(blockIdx.x)),
        kept_keys_(scratch.KeptKeys(blockIdx.x)),
        kept_boxes_(scratch.KeptBoxes(blockIdx.x)),
        most_kept_(scratch.most_kept),
        limit_(limit) {}

  // Runs the best top_k candidates, whose boxes are box_at(index), and returns how many are now in the kept lists.
  template <class BoxAt>
  __device__ int Run(const ClassScores& scores, int top_k, BoxAt box_at) {
    __shared__ Chunk chunk;
    const int count = Gather(scores), wanted = Min(count, top_k);
    Key ceiling = ~Key{0};
    for (int done = 0; done < wanted && kept_ < most_kept_;) {
      const int size = Min(wanted - done, kChunkSize);
      done += size;
      const Key cut = done == count ? 0 : SelectCut(candidates_, count, ceiling, size);
      Load(chunk, count, cut, ceiling, box_at);
      Sweep(chunk, size);
      ceiling = cut;
    }
    return kept_;
  }

 private:
  static constexpr int kChunkSize = 512;

  struct Chunk {
    Key unsorted[kChunkSize], keys[kChunkSize];
    Box boxes[kChunkSize];
    float overlaps[kChunkSize];  // The worst with any kept box. A verdict would not do, as eta moves the limit.
    int size;
  };

  // NaN is the worst overlap of all, since no limit allows it.
  __device__ static float Worse(float a, float b) { return b > a || b != b ? b : a; }

  __device__ int Gather(const ClassScores& scores) {
    __shared__ int count;
    if (threadIdx.x == 0) count = 0;
    __syncthreads();
    ScanInBlock(scores.first, keys_.boxes, scores.stride, [&](int box, float score) {
      if (score > scores.threshold) candidates_[atomicAdd(&count, 1)] = keys_.Of(score, scores.label, box);
    });
    __syncthreads();
    return count;
  }

  // Sorts the candidates in [cut, ceiling) into the chunk, and sets them against the boxes of earlier chunks.
  template <class BoxAt>
  __device__ void Load(Chunk& chunk, int count, Key cut, Key ceiling, BoxAt box_at) const {
    if (threadIdx.x == 0) chunk.size = 0;
    __syncthreads();
    ScanInBlock(candidates_, count, 1, [&](int, Key key) {
      if (cut <= key && key < ceiling) chunk.unsorted[atomicAdd(&chunk.size, 1)] = key;
    });
    __syncthreads();
    const int size = chunk.size;
    ForEachInBlock(size, [&](int i) {
      const Key key = chunk.unsorted[i];
      const Box box = box_at(keys_.Index(key));
      int rank = 0;
      for (int other = 0; other < size; ++other) rank += chunk.unsorted[other] > key;
      float overlap = 0;
      for (int k = 0; k < kept_ && limit_.Allows(overlap); ++k) overlap = Worse(overlap, Overlap(box, kept_boxes_[k]));
      chunk.keys[rank] = key;
      chunk.boxes[rank] = box;
      chunk.overlaps[rank] = overlap;
    });
    __syncthreads();
  }

  // All threads find the same next survivor, and then share the candidates after it. No thread reads those before
  // the barrier, so one barrier for each survivor is enough.
  __device__ void Sweep(Chunk& chunk, int size) {
    for (int next = 0; next < size && kept_ < most_kept_; ++next) {
      if (!limit_.Allows(chunk.overlaps[next])) continue;
      const Box survivor = chunk.boxes[next];
      if (threadIdx.x == 0) {
        kept_keys_[kept_] = chunk.keys[next];
        kept_boxes_[kept_] = survivor;
      }
      ++kept_;
      limit_.TightenAfterKeeping();
      ForEachInBlock(size - next - 1, [&](int later) {
        const int i = next + 1 + later;
        chunk.overlaps[i] = Worse(chunk.overlaps[i], Overlap(chunk.boxes[i], survivor));
      });
      __syncthreads();
    }
  }

  Keys keys_;
  Key* candidates_;
  Key* kept_keys_;
  Box* kept_boxes_;
  int most_kept_, kept_ = 0;
  OverlapLimit limit_;
};

}  // namespace caffe2onnx::cuda
