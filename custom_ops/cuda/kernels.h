#pragma once

#include "common/operator.h"

namespace caffe2onnx::cuda {

Kernel PriorBox(const Attributes& attributes);
Kernel DetectionOutput(const Attributes& attributes);
Kernel Region(const Attributes& attributes);
Kernel YoloBox(const Attributes& attributes);

inline constexpr DeviceKernels kKernels{PriorBox, DetectionOutput, Region, YoloBox};

}  // namespace caffe2onnx::cuda
