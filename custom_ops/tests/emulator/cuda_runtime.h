// A stand-in for the little of CUDA that our kernels use, so that the host's compiler and sanitizers can run them.
// Device memory is the heap, and all work is done before the call that enqueues it returns.
#pragma once

#include <cstdlib>
#include <cstring>
#include <functional>
#include <type_traits>

#define __device__
#define __global__
#define __launch_bounds__(threads)
#define __shared__ static  // Blocks run one at a time.

struct dim3 {
  unsigned x, y, z;
};

inline dim3 gridDim, blockDim, blockIdx, threadIdx;

void __syncthreads();
int atomicAdd(int* address, int value);
inline void atomicOr(unsigned* address, unsigned bits) { *address |= bits; }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }

enum cudaError_t { cudaSuccess, cudaErrorMemoryAllocation, cudaErrorInvalidConfiguration, cudaErrorLaunchFailure };
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost };
using cudaStream_t = struct CUstream_st*;

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  cudaStream_t stream;
};

cudaError_t EmulateLaunch(const cudaLaunchConfig_t& config, const std::function<void()>& thread);

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const Arguments&... arguments) {
  static_assert((std::is_trivially_copyable_v<Parameters> && ...), "a kernel's parameters are copied bytewise");
  return EmulateLaunch(*config, [&] { kernel(arguments...); });
}

inline const char* cudaGetErrorString(cudaError_t error) {
  const char* const reasons[] = {"no error", "out of memory", "invalid launch", "threads disagree about a barrier"};
  return reasons[error];
}

inline cudaError_t cudaMalloc(void** memory, size_t bytes) {
  *memory = std::malloc(bytes);
  return *memory ? cudaSuccess : cudaErrorMemoryAllocation;
}

inline cudaError_t cudaFree(void* memory) {
  std::free(memory);
  return cudaSuccess;
}

inline cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind, cudaStream_t) {
  std::memcpy(to, from, bytes);
  return cudaSuccess;
}

inline cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
