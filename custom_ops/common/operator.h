// What a kernel sees of whoever runs it. ort/ implements these interfaces for onnxruntime, and tests/ without it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

namespace caffe2onnx {

// The values are those of ONNX's TensorProto.DataType.
enum class Type : int { kFloat = 1, kInt32 = 6, kInt64 = 7, kFloat16 = 10 };

using Shape = std::vector<int64_t>;

struct Tensor {
  Type type;
  Shape shape;
  const void* data;

  template <class T>
  const T* As() const {
    return static_cast<const T*>(data);
  }
};

// A node's attributes. An absent one gives nothing, and one of another type throws.
class Attributes {
 public:
  virtual ~Attributes() = default;
  virtual std::optional<int64_t> Int(const char* name) const = 0;
  virtual std::optional<float> Float(const char* name) const = 0;
  virtual std::optional<std::vector<int64_t>> Ints(const char* name) const = 0;
  virtual std::optional<std::vector<float>> Floats(const char* name) const = 0;
};

// One run of one node.
class Call {
 public:
  virtual ~Call() = default;
  virtual Tensor Input(int index) const = 0;

  template <class T>
  T* Output(int index, const Shape& shape) {
    return static_cast<T*>(AllocateOutput(index, shape));
  }

  // For CPU kernels: runs task(0) to task(count - 1) on the caller's thread pool, and rethrows what a task throws.
  virtual void ParallelFor(int count, const std::function<void(int)>& task) = 0;

  // For CUDA kernels: the cudaStream_t, and device memory that is theirs for all that they enqueue during this call.
  virtual void* Stream() const = 0;

  template <class T>
  T* Scratch(size_t count) {
    return static_cast<T*>(AllocateScratch(count * sizeof(T)));
  }

 private:
  virtual void* AllocateOutput(int index, const Shape& shape) = 0;
  virtual void* AllocateScratch(size_t bytes) = 0;
};

// A kernel may be called from several threads at once. It reports a fault by throwing.
using Kernel = std::function<void(Call&)>;
using KernelFactory = Kernel (*)(const Attributes&);

struct Operator {
  struct Input {
    Type type;
    bool on_host = false;  // Stays in CPU memory on every device, because it is read before anything is launched.
  };
  const char* name;
  std::vector<Input> inputs;
  std::vector<Type> outputs;
  KernelFactory create;
};

struct DeviceKernels {
  KernelFactory prior_box, detection_output, region, yolo_box;
};

// The signatures of the domain's operators, bound to one device's kernels.
inline std::vector<Operator> Operators(const DeviceKernels& kernels) {
  const Operator::Input size{Type::kInt64, true}, values{Type::kFloat};
  return {
      {"PriorBox", {size, size, values}, {Type::kFloat}, kernels.prior_box},
      {"PriorBox", {size, size, {Type::kFloat16}}, {Type::kFloat16}, kernels.prior_box},
      {"DetectionOutput", {values, values, values}, {Type::kFloat}, kernels.detection_output},
      {"Region", {values, size}, {Type::kFloat}, kernels.region},
      {"YoloBox", {values, {Type::kInt32}}, {Type::kFloat, Type::kFloat}, kernels.yolo_box},
  };
}

}  // namespace caffe2onnx
