// Walks a YOLO head with a thread for each box. Neighbouring threads take neighbouring cells, so reads coalesce.
#pragma once

#include "common/yolo.h"
#include "cuda/launch.cuh"

namespace caffe2onnx::cuda {

template <class Visit>
__device__ void ForEachStrip(const YoloHead& head, Visit visit) {
  ForEachInGrid(head.images * head.Boxes(), [&](int box) {
    visit(Strip<float>{box / head.Boxes(), box / head.Cells() % head.anchors, box % head.Cells()});
  });
}

}  // namespace caffe2onnx::cuda
