// One run of a node in onnxruntime.
#pragma once

#include "common/operator.h"
#include "ort/api.h"

namespace caffe2onnx::ort {

class NodeCall final : public Call {
 public:
  // `allocator` is the default one of the node's provider.
  NodeCall(const Api& api, OrtKernelContext* context, OrtAllocator* allocator)
      : api_(api), context_(context), allocator_(allocator) {}
  NodeCall(const NodeCall&) = delete;
  NodeCall& operator=(const NodeCall&) = delete;
  ~NodeCall() override;

  Tensor Input(int index) const override;
  void ParallelFor(int count, const std::function<void(int)>& task) override;
  void* Stream() const override;

 private:
  void* AllocateOutput(int index, const Shape& shape) override;
  void* AllocateScratch(size_t bytes) override;
  void* Data(const OrtValue* value) const;

  const Api& api_;
  OrtKernelContext* context_;
  OrtAllocator* allocator_;
  std::vector<void*> scratch_;
};

}  // namespace caffe2onnx::ort
