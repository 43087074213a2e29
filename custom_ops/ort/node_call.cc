#include "ort/node_call.h"

#include <atomic>
#include <exception>

#include "common/checks.h"
#include "ort/status.h"

namespace caffe2onnx::ort {

// Kernels may still be running. That is safe, because the arena gives a stream's scratch memory to no other stream
// before they have synchronised, and without an arena cudaFree waits.
NodeCall::~NodeCall() {
  for (void* memory : scratch_) {
    if (memory) Succeeded(api_, api_.AllocatorFree(allocator_, memory));
  }
}

Tensor NodeCall::Input(int index) const {
  const OrtValue* value = nullptr;
  Check(api_, api_.KernelContext_GetInput(context_, index, &value));
  Require(value, "input ", index, " is required");
  OrtTensorTypeAndShapeInfo* info = nullptr;
  Check(api_, api_.GetTensorTypeAndShape(value, &info));
  const Owned<OrtTensorTypeAndShapeInfo> owned(info, api_.ReleaseTensorTypeAndShapeInfo);
  int type = 0;
  size_t rank = 0;
  Check(api_, api_.GetTensorElementType(info, &type));
  Check(api_, api_.GetDimensionsCount(info, &rank));
  Shape shape(rank);
  Check(api_, api_.GetDimensions(info, shape.data(), rank));
  return {static_cast<Type>(type), std::move(shape), Data(value)};
}

void NodeCall::ParallelFor(int count, const std::function<void(int)>& task) {
  struct Work {
    const std::function<void(int)>& task;
    std::atomic<bool> failed{false};
    std::exception_ptr first_error{};
  } work{task};
  const auto run = [](void* data, size_t index) {
    Work& shared = *static_cast<Work*>(data);
    try {
      shared.task(static_cast<int>(index));
    } catch (...) {
      if (!shared.failed.exchange(true)) shared.first_error = std::current_exception();
    }
  };
  Check(api_, api_.KernelContext_ParallelFor(context_, run, count, 0, &work));
  if (work.first_error) std::rethrow_exception(work.first_error);
}

void* NodeCall::Stream() const {
  void* stream = nullptr;
  Check(api_, api_.KernelContext_GetGPUComputeStream(context_, &stream));
  return stream;
}

void* NodeCall::AllocateOutput(int index, const Shape& shape) {
  OrtValue* value = nullptr;
  Check(api_, api_.KernelContext_GetOutput(context_, index, shape.data(), shape.size(), &value));
  Require(value, "output ", index, " is required");
  return Data(value);
}

void* NodeCall::AllocateScratch(size_t bytes) {
  const OrtMemoryInfo* device = nullptr;
  Check(api_, api_.AllocatorGetInfo(allocator_, &device));
  void*& memory = scratch_.emplace_back();
  Check(api_, api_.KernelContext_GetScratchBuffer(context_, device, bytes, &memory));
  if (bytes && !memory) throw std::bad_alloc();
  return memory;
}

void* NodeCall::Data(const OrtValue* value) const {
  void* data = nullptr;
  Check(api_, api_.GetTensorMutableData(const_cast<OrtValue*>(value), &data));
  return data;
}

}  // namespace caffe2onnx::ort
