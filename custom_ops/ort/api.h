// The part of onnxruntime's C ABI that the library uses. No wheel ships the official header, and the ABI only ever
// grows at its end, so the entries are declared here at their fixed places. tests/abi.cc checks every one.
#pragma once

#include <cstddef>
#include <cstdint>

struct OrtAllocator;
struct OrtCustomOpDomain;
struct OrtKernelContext;
struct OrtKernelInfo;
struct OrtMemoryInfo;
struct OrtSessionOptions;
struct OrtStatus;
struct OrtTensorTypeAndShapeInfo;
struct OrtValue;

namespace caffe2onnx::ort {

// The first version with KernelContext_GetScratchBuffer.
constexpr uint32_t kApiVersion = 18;

constexpr int kErrorFail = 1, kErrorInvalidArgument = 2;
constexpr int kMemoryDefault = 0, kMemoryCpuInput = -2;
constexpr int kRequired = 0;

// The entries that we skip, numbered from 0.
template <int kFirst, int kLast>
using Unused = const void * [kLast - kFirst + 1];

struct Api {
  OrtStatus* (*CreateStatus)(int code, const char* message);
  Unused<1, 1> unused1;
  const char* (*GetErrorMessage)(const OrtStatus*);
  Unused<3, 25> unused3;
  OrtStatus* (*CreateCustomOpDomain)(const char* name, OrtCustomOpDomain**);
  OrtStatus* (*CustomOpDomain_Add)(OrtCustomOpDomain*, const struct CustomOp*);
  OrtStatus* (*AddCustomOpDomain)(OrtSessionOptions*, OrtCustomOpDomain*);
  Unused<29, 50> unused29;
  OrtStatus* (*GetTensorMutableData)(OrtValue*, void** data);
  Unused<52, 59> unused52;
  OrtStatus* (*GetTensorElementType)(const OrtTensorTypeAndShapeInfo*, int* type);
  OrtStatus* (*GetDimensionsCount)(const OrtTensorTypeAndShapeInfo*, size_t* rank);
  OrtStatus* (*GetDimensions)(const OrtTensorTypeAndShapeInfo*, int64_t* sizes, size_t rank);
  Unused<63, 64> unused63;
  OrtStatus* (*GetTensorTypeAndShape)(const OrtValue*, OrtTensorTypeAndShapeInfo**);
  Unused<66, 75> unused66;
  OrtStatus* (*AllocatorFree)(OrtAllocator*, void* memory);
  OrtStatus* (*AllocatorGetInfo)(const OrtAllocator*, const OrtMemoryInfo**);
  Unused<78, 84> unused78;
  OrtStatus* (*KernelInfoGetAttribute_float)(const OrtKernelInfo*, const char* name, float* value);
  OrtStatus* (*KernelInfoGetAttribute_int64)(const OrtKernelInfo*, const char* name, int64_t* value);
  OrtStatus* (*KernelInfoGetAttribute_string)(const OrtKernelInfo*, const char* name, char* text, size_t* size);
  Unused<88, 89> unused88;
  OrtStatus* (*KernelContext_GetInput)(const OrtKernelContext*, size_t index, const OrtValue**);
  OrtStatus* (*KernelContext_GetOutput)(OrtKernelContext*, size_t index, const int64_t* sizes, size_t rank, OrtValue**);
  Unused<92, 92> unused92;
  void (*ReleaseStatus)(OrtStatus*);
  Unused<94, 98> unused94;
  void (*ReleaseTensorTypeAndShapeInfo)(OrtTensorTypeAndShapeInfo*);
  Unused<100, 100> unused100;
  void (*ReleaseCustomOpDomain)(OrtCustomOpDomain*);
  Unused<102, 131> unused102;
  void (*ReleaseAllocator)(OrtAllocator*);
  Unused<133, 161> unused133;
  OrtStatus* (*KernelInfoGetAttributeArray_float)(const OrtKernelInfo*, const char* name, float* values, size_t* size);
  OrtStatus* (*KernelInfoGetAttributeArray_int64)(const OrtKernelInfo*, const char* name, int64_t* values,
                                                  size_t* size);
  Unused<164, 192> unused164;
  OrtStatus* (*KernelContext_GetGPUComputeStream)(const OrtKernelContext*, void** stream);
  Unused<194, 273> unused194;
  OrtStatus* (*KernelContext_ParallelFor)(const OrtKernelContext*, void (*task)(void* data, size_t index), size_t count,
                                          size_t most_batches, void* data);
  Unused<275, 276> unused275;
  OrtStatus* (*KernelContext_GetScratchBuffer)(const OrtKernelContext*, const OrtMemoryInfo*, size_t bytes, void**);
  OrtStatus* (*KernelInfoGetAllocator)(const OrtKernelInfo*, int memory_type, OrtAllocator**);
};

struct ApiBase {
  const Api* (*GetApi)(uint32_t version);
};

// onnxruntime takes a null entry to mean that the feature is not used.
struct CustomOp {
  uint32_t version;
  Unused<1, 1> unused1;
  const char* (*GetName)(const CustomOp*);
  const char* (*GetExecutionProviderType)(const CustomOp*);
  int (*GetInputType)(const CustomOp*, size_t index);
  size_t (*GetInputTypeCount)(const CustomOp*);
  int (*GetOutputType)(const CustomOp*, size_t index);
  size_t (*GetOutputTypeCount)(const CustomOp*);
  Unused<8, 8> unused8;
  void (*KernelDestroy)(void* kernel);
  int (*GetInputCharacteristic)(const CustomOp*, size_t index);
  int (*GetOutputCharacteristic)(const CustomOp*, size_t index);
  int (*GetInputMemoryType)(const CustomOp*, size_t index);
  Unused<13, 16> unused13;
  OrtStatus* (*CreateKernelV2)(const CustomOp*, const Api*, const OrtKernelInfo*, void** kernel);
  OrtStatus* (*KernelComputeV2)(void* kernel, OrtKernelContext*);
  Unused<19, 19> unused19;
  int (*GetStartVersion)(const CustomOp*);
  int (*GetEndVersion)(const CustomOp*);
  Unused<22, 25> unused22;
};

}  // namespace caffe2onnx::ort
