// Vector instructions chosen at run time. Vectorized(work) calls work(Width<V>()), compiled for the best instruction
// set that this CPU has, with V its vector of floats. Plain loops within are left to the compiler's vectoriser.
#pragma once

#include "common/arithmetic.h"

namespace caffe2onnx {

template <class V>
struct Width {
  using Vector = V;
};

#if defined(__GNUC__)

using Float4 = float __attribute__((vector_size(16)));
using Float8 = float __attribute__((vector_size(32)));

template <>
struct BitsOf<Float4> {
  using Type = uint32_t __attribute__((vector_size(16)));
};

template <>
struct BitsOf<Float8> {
  using Type = uint32_t __attribute__((vector_size(32)));
};

// `flatten` inlines all that the work calls, so that it is compiled once for each instruction set.
template <class Work>
__attribute__((flatten, noinline)) auto WithSse2OrNeon(Work work) {
  return work(Width<Float4>());
}

#if defined(__x86_64__) && !defined(CAFFE2ONNX_NO_AVX2)

template <class Work>
__attribute__((flatten, target("avx2"))) auto WithAvx2(Work work) {
  return work(Width<Float8>());
}

template <class Work>
auto Vectorized(Work work) {
  return __builtin_cpu_supports("avx2") ? WithAvx2(work) : WithSse2OrNeon(work);
}

#else

template <class Work>
auto Vectorized(Work work) {
  return WithSse2OrNeon(work);
}

#endif

#else  // Microsoft's compiler has no vector types with operators.

template <class Work>
auto Vectorized(Work work) {
  return work(Width<float>());
}

#endif

}  // namespace caffe2onnx
