// The host's side of the CUDA runtime: errors, the stream and copies.
#pragma once

#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

#include "common/operator.h"

namespace caffe2onnx::cuda {

inline void Check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(error));
}

inline cudaStream_t StreamOf(const Call& call) { return static_cast<cudaStream_t>(call.Stream()); }

// Copies a node's table to scratch memory, in the stream's order.
template <class T>
const T* Upload(Call& call, const std::vector<T>& values) {
  T* copy = call.Scratch<T>(values.size());
  Check(cudaMemcpyAsync(copy, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice, StreamOf(call)));
  return copy;
}

// Waits for the stream.
inline int Download(const Call& call, const int* value) {
  int copy = 0;
  Check(cudaMemcpyAsync(&copy, value, sizeof copy, cudaMemcpyDeviceToHost, StreamOf(call)));
  Check(cudaStreamSynchronize(StreamOf(call)));
  return copy;
}

}  // namespace caffe2onnx::cuda
