// Runs one kernel without onnxruntime, on the CPU or through CUDA (real or emulated), for tests/kernels/harness.py.
#include <algorithm>
#include <chrono>
#include <cstring>
#include <deque>
#include <map>
#include <memory>

#include "common/checks.h"
#include "cpu/kernels.h"
#include "cuda/kernels.h"
#include "cuda/runtime.h"
#include "ort/domain.h"

namespace caffe2onnx {
namespace {

// An input, an output or an attribute, as Python passes it.
struct Array {
  const char* name;
  Type type;
  int rank;
  const int64_t* sizes;
  const void* data;

  Shape Sizes() const { return {sizes, sizes + rank}; }
};

size_t Bytes(Type type, const Shape& shape) {
  size_t bytes = type == Type::kInt64 ? 8 : type == Type::kFloat16 ? 2 : 4;
  for (const int64_t size : shape) bytes *= size;
  return bytes;
}

class ArrayAttributes final : public Attributes {
 public:
  ArrayAttributes(const Array* arrays, int count) {
    for (int i = 0; i < count; ++i) arrays_.emplace(arrays[i].name, arrays[i]);
  }

  std::optional<int64_t> Int(const char* name) const override { return First(Ints(name)); }
  std::optional<float> Float(const char* name) const override { return First(Floats(name)); }
  std::optional<std::vector<int64_t>> Ints(const char* name) const override {
    return List<int64_t>(name, Type::kInt64);
  }
  std::optional<std::vector<float>> Floats(const char* name) const override { return List<float>(name, Type::kFloat); }

 private:
  template <class T>
  static std::optional<T> First(const std::optional<std::vector<T>>& values) {
    return values ? std::optional(values->at(0)) : std::nullopt;
  }

  template <class T>
  std::optional<std::vector<T>> List(const char* name, Type type) const {
    const auto found = arrays_.find(name);
    if (found == arrays_.end()) return std::nullopt;
    Require(found->second.type == type, "attribute ", name, " has the wrong type");
    const T* values = static_cast<const T*>(found->second.data);
    return std::vector<T>(values, values + found->second.sizes[0]);
  }

  std::map<std::string, Array> arrays_;
};

// An allocation of exactly its size, so that the sanitizers see any overrun.
class Buffer {
 public:
  Buffer(bool on_device, size_t bytes) : on_device_(on_device), bytes_(bytes), memory_(nullptr, std::free) {
    if (bytes == 0) return;
    if (bytes > kMostBytes) throw std::bad_alloc();
    void* memory = nullptr;
    if (on_device) {
      cuda::Check(cudaMalloc(&memory, bytes));
      memory_ = {memory, [](void* owned) { cudaFree(owned); }};
    } else {
      memory_.reset(std::malloc(bytes));
    }
  }

  void* Data() const { return memory_.get(); }
  void CopyFrom(const void* host) { Copy(Data(), host, cudaMemcpyHostToDevice); }
  void CopyTo(void* host) const { Copy(host, Data(), cudaMemcpyDeviceToHost); }

 private:
  static constexpr size_t kMostBytes = size_t{1} << 30;  // Keeps a fuzzed size from filling the machine.

  void Copy(void* to, const void* from, cudaMemcpyKind kind) const {
    if (bytes_ == 0) return;
    if (on_device_) {
      cuda::Check(cudaMemcpyAsync(to, from, bytes_, kind, nullptr));
      cuda::Check(cudaStreamSynchronize(nullptr));
    } else {
      std::memcpy(to, from, bytes_);
    }
  }

  bool on_device_;
  size_t bytes_;
  std::unique_ptr<void, void (*)(void*)> memory_;
};

// Repeated runs get the first run's memory again, as from an arena, so timing them leaves allocation out.
class PlainCall final : public Call {
 public:
  PlainCall(const Operator& op, bool on_device, const Array* inputs) : op_(op), on_device_(on_device) {
    for (size_t i = 0; i < op.inputs.size(); ++i) {
      const Array& input = inputs[i];
      Buffer& buffer = input_memory_.emplace_back(on_device && !op.inputs[i].on_host, Bytes(input.type, input.Sizes()));
      buffer.CopyFrom(input.data);
      inputs_.push_back({input.type, input.Sizes(), buffer.Data()});
    }
  }

  // Returns the seconds until the results are complete.
  double Run(const Kernel& kernel) {
    scratch_used_ = 0;
    const auto start = std::chrono::steady_clock::now();
    kernel(*this);
    if (on_device_) cuda::Check(cudaStreamSynchronize(nullptr));
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  void Deliver(void* (*new_output)(int rank, const int64_t* sizes)) const {
    for (const auto& [index, output] : outputs_) {
      output.memory.CopyTo(new_output(static_cast<int>(output.shape.size()), output.shape.data()));
    }
  }

  Tensor Input(int index) const override { return inputs_.at(index); }
  void* Stream() const override { return nullptr; }

  void ParallelFor(int count, const std::function<void(int)>& task) override {
    for (int i = 0; i < count; ++i) task(i);
  }

 private:
  struct Result {
    Shape shape;
    Buffer memory;
  };

  void* AllocateOutput(int index, const Shape& shape) override {
    if (!outputs_.count(index))
      outputs_.emplace(index, Result{shape, {on_device_, Bytes(op_.outputs.at(index), shape)}});
    return outputs_.at(index).memory.Data();
  }

  void* AllocateScratch(size_t bytes) override {
    if (scratch_used_ == scratch_.size()) scratch_.emplace_back(on_device_, bytes);
    return scratch_[scratch_used_++].Data();
  }

  const Operator& op_;
  bool on_device_;
  std::vector<Tensor> inputs_;
  std::vector<Buffer> input_memory_, scratch_;
  std::map<int, Result> outputs_;
  size_t scratch_used_ = 0;
};

Operator FindOperator(bool on_device, const std::string& name, const Array* inputs) {
  for (const Operator& op : Operators(on_device ? cuda::kKernels : cpu::kKernels)) {
    const auto same_type = [](const Operator::Input& wanted, const Array& given) { return wanted.type == given.type; };
    if (op.name == name && std::equal(op.inputs.begin(), op.inputs.end(), inputs, same_type)) return op;
  }
  throw std::logic_error("no operator " + name + " takes these types");
}

// Returns null, or the message of what `work` threw.
template <class Work>
const char* MessageOf(Work work) {
  static std::string message;
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}

}  // namespace

CAFFE2ONNX_EXPORT const char* RunNode(const char* name, bool on_device, const Array* attributes, int attribute_count,
                                      const Array* inputs, void* (*new_output)(int rank, const int64_t* sizes)) {
  return MessageOf([&] {
    const Operator op = FindOperator(on_device, name, inputs);
    const Kernel kernel = op.create(ArrayAttributes(attributes, attribute_count));
    PlainCall call(op, on_device, inputs);
    call.Run(kernel);
    call.Deliver(new_output);
  });
}

// `inputs` holds `sets` complete sets of inputs, which the runs take in turn. `seconds` receives each run's time.
CAFFE2ONNX_EXPORT const char* TimeNode(const char* name, bool on_device, const Array* attributes, int attribute_count,
                                       const Array* inputs, int sets, int runs, double* seconds) {
  return MessageOf([&] {
    const Operator op = FindOperator(on_device, name, inputs);
    const Kernel kernel = op.create(ArrayAttributes(attributes, attribute_count));
    std::deque<PlainCall> calls;
    for (int set = 0; set < sets; ++set) calls.emplace_back(op, on_device, inputs + set * op.inputs.size());
    for (PlainCall& call : calls) call.Run(kernel);  // The first run allocates.
    for (int run = 0; run < runs; ++run) seconds[run] = calls[run % sets].Run(kernel);
  });
}

}  // namespace caffe2onnx
