// The library with the emulated CUDA kernels in place of the CPU's, which puts them and their use of onnxruntime's
// scratch memory under every test that runs a model.
#include "cuda/kernels.h"
#include "ort/domain.h"

CAFFE2ONNX_EXPORT OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const caffe2onnx::ort::ApiBase* base) {
  return caffe2onnx::ort::AddDomain(options, *base, {{"CPUExecutionProvider", caffe2onnx::cuda::kKernels}});
}

CAFFE2ONNX_EXPORT const char* Caffe2OnnxProviders() { return "cpu"; }
