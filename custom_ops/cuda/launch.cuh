// Launching kernels, and sharing work among their threads. The kernels use only blocks, barriers, shared memory and
// atomics, and are launched through a plain function, so that tests/emulator can run them on the host.
#pragma once

#include "common/arithmetic.h"
#include "cuda/runtime.h"

namespace caffe2onnx::cuda {

// Kernels work with any smaller block too, which is what the emulator gives them.
constexpr int kBlockThreads = 512;  // Where a block shares one task.
constexpr int kItemThreads = 64;    // Where each thread has its own. Small blocks spread a small head over the chip.

template <class... Parameters, class... Arguments>
void Launch(const Call& call, int blocks, int threads, void (*kernel)(Parameters...), const Arguments&... arguments) {
  if (blocks == 0) return;
  cudaLaunchConfig_t config{};
  config.gridDim.x = blocks;
  config.blockDim.x = threads;
  config.gridDim.y = config.gridDim.z = config.blockDim.y = config.blockDim.z = 1;
  config.stream = StreamOf(call);
  Check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

template <class Function, class... Arguments>
void LaunchBlocks(const Call& call, int blocks, Function kernel, const Arguments&... arguments) {
  Launch(call, blocks, kBlockThreads, kernel, arguments...);
}

// For a kernel that uses ForEachInGrid.
template <class Function, class... Arguments>
void LaunchItems(const Call& call, int items, Function kernel, const Arguments&... arguments) {
  Launch(call, items / kItemThreads + (items % kItemThreads != 0), kItemThreads, kernel, arguments...);
}

// These share the indices below `count` among threads. Counting unsigned, the last step cannot overflow.
template <class Visit>
__device__ void ForEachInBlock(int count, Visit visit) {
  for (unsigned i = threadIdx.x; i < static_cast<unsigned>(count); i += blockDim.x) visit(static_cast<int>(i));
}

template <class Visit>
__device__ void ForEachInGrid(int count, Visit visit) {
  for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < static_cast<unsigned>(count);
       i += gridDim.x * blockDim.x) {
    visit(static_cast<int>(i));
  }
}

// Like ForEachInBlock, calling visit(i, values[i * stride]). A block has too few threads to hide the latency of global
// memory, so each thread starts several reads before it uses the first.
template <class T, class Visit>
__device__ void ScanInBlock(const T* values, int count, int stride, Visit visit) {
  constexpr unsigned kReads = 8;
  const auto end = static_cast<unsigned>(count);
  for (unsigned first = threadIdx.x; first < end; first += kReads * blockDim.x) {
    T read[kReads];
    for (unsigned j = 0; j < kReads; ++j) read[j] = values[Min(first + j * blockDim.x, end - 1) * stride];
    for (unsigned j = 0; j < kReads; ++j) {
      if (const unsigned i = first + j * blockDim.x; i < end) visit(static_cast<int>(i), read[j]);
    }
  }
}

}  // namespace caffe2onnx::cuda
