// A node's attributes, read from onnxruntime.
#pragma once

#include "common/checks.h"
#include "ort/status.h"

namespace caffe2onnx::ort {

class NodeAttributes final : public Attributes {
 public:
  NodeAttributes(const Api& api, const OrtKernelInfo* info) : api_(api), info_(info) {}

  std::optional<int64_t> Int(const char* name) const override {
    return Checked(name, "an int", Scalar(api_.KernelInfoGetAttribute_int64, name));
  }
  std::optional<float> Float(const char* name) const override {
    return Checked(name, "a float", Scalar(api_.KernelInfoGetAttribute_float, name));
  }
  std::optional<std::vector<int64_t>> Ints(const char* name) const override {
    return Checked(name, "a list of ints", List(api_.KernelInfoGetAttributeArray_int64, name));
  }
  std::optional<std::vector<float>> Floats(const char* name) const override {
    return Checked(name, "a list of floats", List(api_.KernelInfoGetAttributeArray_float, name));
  }

 private:
  template <class T>
  std::optional<T> Scalar(OrtStatus* (*get)(const OrtKernelInfo*, const char*, T*), const char* name) const {
    T value;
    if (!Succeeded(api_, get(info_, name, &value))) return std::nullopt;
    return value;
  }

  template <class T>
  using GetList = OrtStatus* (*)(const OrtKernelInfo*, const char*, T*, size_t*);

  template <class T>
  std::optional<size_t> Length(GetList<T> get, const char* name) const {
    size_t size = 0;
    if (!Succeeded(api_, get(info_, name, nullptr, &size))) return std::nullopt;
    return size;
  }

  template <class T>
  std::optional<std::vector<T>> List(GetList<T> get, const char* name) const {
    size_t size = Length(get, name).value_or(0);
    if (size == 0) return std::nullopt;  // An attribute of another type reads as an empty list.
    std::vector<T> values(size);
    Check(api_, get(info_, name, values.data(), &size));
    return values;
  }

  // onnxruntime fails alike for an absent attribute and for one of another type, which must not become a default.
  template <class T>
  std::optional<T> Checked(const char* name, const char* expected, std::optional<T> value) const {
    Require(value || !Exists(name), "attribute ", name, " must be ", expected);
    return value;
  }

  bool Exists(const char* name) const {
    return Scalar(api_.KernelInfoGetAttribute_int64, name) || Scalar(api_.KernelInfoGetAttribute_float, name) ||
           Length(api_.KernelInfoGetAttributeArray_int64, name) ||
           Length(api_.KernelInfoGetAttributeArray_float, name) || Length(api_.KernelInfoGetAttribute_string, name);
  }

  const Api& api_;
  const OrtKernelInfo* info_;
};

}  // namespace caffe2onnx::ort
