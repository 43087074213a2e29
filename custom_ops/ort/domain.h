// Presents our operators to onnxruntime as the domain "caffe2onnx".
#pragma once

#include <initializer_list>

#include "common/operator.h"
#include "ort/api.h"

#ifdef _WIN32
#define CAFFE2ONNX_EXPORT extern "C" __declspec(dllexport)
#else
#define CAFFE2ONNX_EXPORT extern "C" __attribute__((visibility("default")))
#endif

namespace caffe2onnx::ort {

struct Provider {
  const char* name;
  DeviceKernels kernels;
};

// The domain is built by the first call, and shared by all sessions until the library is unloaded.
OrtStatus* AddDomain(OrtSessionOptions* options, const ApiBase& base, std::initializer_list<Provider> providers);

}  // namespace caffe2onnx::ort
