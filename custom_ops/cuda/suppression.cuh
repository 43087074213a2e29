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
  static constexpr int kTileSize = 32;  // A mask has a bit for each candidate of a tile.

  struct Chunk {
    Key unsorted[kChunkSize], keys[kChunkSize];
    Box boxes[kChunkSize];
    unsigned conflicts[kChunkSize];  // The candidates of its tile that would suppress each. See MarkConflicts.
    int size;
  };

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

  // Sorts the candidates in [cut, ceiling) into the chunk.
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
      chunk.keys[rank] = key;
      chunk.boxes[rank] = box;
      chunk.conflicts[rank] = 0;
    });
    __syncthreads();
  }

  // Decides a tile of candidates at a time. One limit must hold for a whole tile, so a tile is a single candidate for
  // as long as eta still moves the limit.
  __device__ void Sweep(Chunk& chunk, int size) {
    for (int first = 0; first < size && kept_ < most_kept_;) {
      OverlapLimit next_limit = limit_;
      next_limit.TightenAfterKeeping();
      const int tile = next_limit.threshold == limit_.threshold ? Min(kTileSize, size - first) : 1;
      MarkConflicts(chunk, first, tile);
      const int survivors = KeepSurvivors(chunk, first, tile);
      if (survivors > 0) limit_ = next_limit;
      kept_ = Min(kept_ + survivors, most_kept_);
      first += tile;
    }
  }

  // Sets bit j for a candidate that overlaps the tile's earlier candidate j, and its own bit if it overlaps a kept box.
  __device__ void MarkConflicts(Chunk& chunk, int first, int tile) const {
    const int groups = Max(static_cast<int>(blockDim.x) / kTileSize, 1);
    ForEachInBlock(groups * kTileSize, [&](int task) {
      const int i = task % kTileSize, group = task / kTileSize;
      if (i >= tile) return;
      const Box box = chunk.boxes[first + i];
      unsigned conflicts = 0;
      for (int k = group; k < kept_; k += groups) {
        if (!limit_.Allows(Overlap(box, kept_boxes_[k]))) conflicts = 1u << i;
      }
      for (int j = group; j < i; j += groups) {
        if (!limit_.Allows(Overlap(box, chunk.boxes[first + j]))) conflicts |= 1u << j;
      }
      if (conflicts) atomicOr(&chunk.conflicts[first + i], conflicts);
    });
    __syncthreads();
  }

  // Appends the tile's survivors to the kept lists, as far as those have room, and returns how many survived.
  __device__ int KeepSurvivors(const Chunk& chunk, int first, int tile) const {
    __shared__ int count;
    ForEachInBlock(tile, [&](int i) {
      unsigned survivors = 0;
      for (int j = 0; j < tile; ++j) {
        const unsigned with_j = survivors | 1u << j;
        if ((chunk.conflicts[first + j] & with_j) == 0) survivors = with_j;
      }
      if (i == 0) count = __popc(survivors);
      const int place = kept_ + __popc(survivors & ((1u << i) - 1));
      if ((survivors >> i & 1) && place < most_kept_) {
        kept_keys_[place] = chunk.keys[first + i];
        kept_boxes_[place] = chunk.boxes[first + i];
      }
    });
    __syncthreads();
    return count;
  }

  Keys keys_;
  Key* candidates_;
  Key* kept_keys_;
  Box* kept_boxes_;
  int most_kept_, kept_ = 0;
  OverlapLimit limit_;
};

}  // namespace caffe2onnx::cuda
