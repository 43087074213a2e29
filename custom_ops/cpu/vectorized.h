// Vector instructions chosen at run time. Hot loops are plain C++ that the compiler can vectorise.
#pragma once

namespace caffe2onnx::cpu {

#if defined(__GNUC__) && defined(__x86_64__) && !defined(_MSC_VER) && !defined(CAFFE2ONNX_BASELINE_ONLY)

// `flatten` inlines all that the work calls, so that it is compiled once for each instruction set.
template <class Work>
__attribute__((flatten, target("avx2"))) auto WithAvx2(Work work) {
  return work();
}

template <class Work>
__attribute__((flatten)) auto WithSse2(Work work) {
  return work();
}

template <class Work>
auto Vectorized(Work work) {
  return __builtin_cpu_supports("avx2") ? WithAvx2(work) : WithSse2(work);
}

#else

template <class Work>
auto Vectorized(Work work) {
  return work();
}

#endif

}  // namespace caffe2onnx::cpu
