#include "common/checks.h"

#include <algorithm>
#include <cmath>

namespace caffe2onnx {

std::ostream& operator<<(std::ostream& out, const Shape& shape) {
  out << '[';
  for (size_t axis = 0; axis < shape.size(); ++axis) out << (axis ? ", " : "") << shape[axis];
  return out << ']';
}

int Count(const char* name, const Shape& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) {
    Require(size <= INT_MAX / count, name, " of shape ", shape, " is past the limit of ", INT_MAX, " values");
    count *= std::max<int64_t>(size, 1);
  }
  return std::count(shape.begin(), shape.end(), 0) ? 0 : static_cast<int>(count);
}

Size ReadSize(const char* name, const Tensor& tensor, int lowest) {
  Require(tensor.shape.size() == 1 && tensor.shape[0] == 2, name, " must have shape [2], not ", tensor.shape);
  const int64_t height = tensor.As<int64_t>()[0], width = tensor.As<int64_t>()[1];
  Require(std::min(height, width) >= lowest && std::max(height, width) <= INT_MAX, name,
          " must hold a height and a width from ", lowest, " to ", INT_MAX, ", not ", height, " and ", width);
  return {static_cast<int>(height), static_cast<int>(width)};
}

int ReadInt(const Attributes& attributes, const char* name, std::optional<int> fallback, int lowest, int highest) {
  const std::optional<int64_t> value = attributes.Int(name);
  Require(value || fallback, "attribute ", name, " is required");
  if (!value) return *fallback;
  Require(lowest <= *value && *value <= highest, "attribute ", name, " must be from ", lowest, " to ", highest,
          ", not ", *value);
  return static_cast<int>(*value);
}

bool ReadFlag(const Attributes& attributes, const char* name, bool fallback) {
  return ReadInt(attributes, name, fallback, 0, 1) == 1;
}

float ReadFloat(const Attributes& attributes, const char* name, float fallback) {
  const float value = attributes.Float(name).value_or(fallback);
  Require(!std::isnan(value), "attribute ", name, " must be a number, not NaN");
  return value;
}

std::vector<float> ReadTable(const Attributes& attributes, const char* name, size_t columns) {
  const std::vector<float> values = attributes.Floats(name).value_or(std::vector<float>());
  Require(!values.empty() && values.size() % columns == 0, "attribute ", name, " must hold one or more rows of ",
          columns, " values, but it has ", values.size(), " values");
  for (const float value : values) Require(std::isfinite(value), "attribute ", name, " must be finite, not ", value);
  return values;
}

}  // namespace caffe2onnx
