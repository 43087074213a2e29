// Holds ort/api.h against onnxruntime's own header. It passes by compiling.
#include <onnxruntime_c_api.h>

#include <type_traits>

#include "common/operator.h"
#include "ort/api.h"

namespace caffe2onnx::ort {

// An official type as we spell it.
template <class T>
struct Ours {
  using type = std::conditional_t<std::is_enum_v<T>, int, T>;
};

template <class T>
using Spelt = typename Ours<T>::type;

template <class T>
struct Ours<T*> {
  using type = Spelt<T>*;
};

template <>
struct Ours<const OrtApi> {
  using type = const Api;
};

template <>
struct Ours<const OrtCustomOp> {
  using type = const CustomOp;
};

template <class Result, class... Parameters, bool kNoexcept>
struct Ours<Result(Parameters...) noexcept(kNoexcept)> {
  using type = Spelt<Result>(Spelt<Parameters>...);
};

#define SAME(Table, entry)                                               \
  static_assert(offsetof(Table, entry) == offsetof(Ort##Table, entry) && \
                std::is_same_v<decltype(Table::entry), Spelt<decltype(Ort##Table::entry)>>)

SAME(ApiBase, GetApi);

SAME(Api, CreateStatus);
SAME(Api, GetErrorMessage);
SAME(Api, CreateCustomOpDomain);
SAME(Api, CustomOpDomain_Add);
SAME(Api, AddCustomOpDomain);
SAME(Api, GetTensorMutableData);
SAME(Api, GetTensorElementType);
SAME(Api, GetDimensionsCount);
SAME(Api, GetDimensions);
SAME(Api, GetTensorTypeAndShape);
SAME(Api, AllocatorFree);
SAME(Api, AllocatorGetInfo);
SAME(Api, KernelInfoGetAttribute_float);
SAME(Api, KernelInfoGetAttribute_int64);
SAME(Api, KernelInfoGetAttribute_string);
SAME(Api, KernelContext_GetInput);
SAME(Api, KernelContext_GetOutput);
SAME(Api, ReleaseStatus);
SAME(Api, ReleaseTensorTypeAndShapeInfo);
SAME(Api, ReleaseCustomOpDomain);
SAME(Api, ReleaseAllocator);
SAME(Api, KernelInfoGetAttributeArray_float);
SAME(Api, KernelInfoGetAttributeArray_int64);
SAME(Api, KernelContext_GetGPUComputeStream);
SAME(Api, KernelContext_ParallelFor);
SAME(Api, KernelContext_GetScratchBuffer);
SAME(Api, KernelInfoGetAllocator);

SAME(CustomOp, version);
SAME(CustomOp, GetName);
SAME(CustomOp, GetExecutionProviderType);
SAME(CustomOp, GetInputType);
SAME(CustomOp, GetInputTypeCount);
SAME(CustomOp, GetOutputType);
SAME(CustomOp, GetOutputTypeCount);
SAME(CustomOp, KernelDestroy);
SAME(CustomOp, GetInputCharacteristic);
SAME(CustomOp, GetOutputCharacteristic);
SAME(CustomOp, GetInputMemoryType);
SAME(CustomOp, CreateKernelV2);
SAME(CustomOp, KernelComputeV2);
SAME(CustomOp, GetStartVersion);
SAME(CustomOp, GetEndVersion);
static_assert(sizeof(CustomOp) == sizeof(OrtCustomOp));

static_assert(kApiVersion <= ORT_API_VERSION);
static_assert(kErrorFail == ORT_FAIL && kErrorInvalidArgument == ORT_INVALID_ARGUMENT);
static_assert(kMemoryDefault == OrtMemTypeDefault && kMemoryCpuInput == OrtMemTypeCPUInput);
static_assert(kRequired == INPUT_OUTPUT_REQUIRED);
static_assert(static_cast<int>(Type::kFloat) == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
static_assert(static_cast<int>(Type::kFloat16) == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16);
static_assert(static_cast<int>(Type::kInt32) == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32);
static_assert(static_cast<int>(Type::kInt64) == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64);

}  // namespace caffe2onnx::ort
