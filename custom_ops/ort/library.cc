// All that the library exports.
#include "cpu/kernels.h"
#include "ort/domain.h"

#ifdef CAFFE2ONNX_WITH_CUDA
#include "cuda/kernels.h"
#endif

CAFFE2ONNX_EXPORT OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const caffe2onnx::ort::ApiBase* base) {
  using namespace caffe2onnx;
  const ort::Provider on_cpu{"CPUExecutionProvider", cpu::kKernels};
#ifdef CAFFE2ONNX_WITH_CUDA
  return ort::AddDomain(options, *base, {on_cpu, {"CUDAExecutionProvider", cuda::kKernels}});
#else
  return ort::AddDomain(options, *base, {on_cpu});
#endif
}

CAFFE2ONNX_EXPORT const char* Caffe2OnnxProviders() {
#ifdef CAFFE2ONNX_WITH_CUDA
  return "cpu,cuda";
#else
  return "cpu";
#endif
}
