// Checks of attributes and shapes. Each throws std::invalid_argument.
#pragma once

#include <climits>
#include <optional>
#include <sstream>
#include <stdexcept>

#include "common/operator.h"

namespace caffe2onnx {

std::ostream& operator<<(std::ostream& out, const Shape& shape);

template <class... Parts>
void Require(bool holds, const Parts&... message) {
  if (holds) return;
  std::ostringstream text;
  (text << ... << message);
  throw std::invalid_argument(text.str());
}

// The number of values in a tensor. Like Caffe's blobs it may not pass INT_MAX, so an int can index any tensor.
// An empty axis counts as 1 against that limit, which keeps every product of some of the axes within an int too.
int Count(const char* name, const Shape& shape);

struct Size {
  int height, width;
};

// Reads an int64 tensor in host memory that holds a height and a width.
Size ReadSize(const char* name, const Tensor& tensor, int lowest);

// Without a fallback, the attribute is required.
int ReadInt(const Attributes& attributes, const char* name, std::optional<int> fallback, int lowest, int highest);
bool ReadFlag(const Attributes& attributes, const char* name, bool fallback);
float ReadFloat(const Attributes& attributes, const char* name, float fallback);

// A required list of finite floats that form one or more rows of `columns`.
std::vector<float> ReadTable(const Attributes& attributes, const char* name, size_t columns);

}  // namespace caffe2onnx
