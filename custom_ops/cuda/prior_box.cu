// A thread for each prior. There is no cache: computing the priors writes no more than copying them would.
#include "common/prior_box.h"
#include "cuda/kernels.h"
#include "cuda/launch.cuh"

namespace caffe2onnx::cuda {
namespace {

template <class T>
__global__ void WritePriors(PriorGrid grid, const CellBox* table, T* output) {
  const T* variances = static_cast<const T*>(grid.variances);
  ForEachInGrid(grid.priors, [&](int prior) {
    StoreBox(grid.Prior(table, prior), output + 4 * prior);
    for (int i = 0; i < 4; ++i) output[4 * (grid.priors + prior) + i] = variances[i];
  });
}

template <class T>
void Run(const PriorBoxParams& params, const PriorGrid& grid, Call& call) {
  T* output = call.Output<T>(0, grid.OutputShape());
  LaunchItems(call, grid.priors, WritePriors<T>, grid, Upload(call, params.table), output);
}

}  // namespace

Kernel PriorBox(const Attributes& attributes) {
  return [params = PriorBoxParams(attributes)](Call& call) {
    const PriorGrid grid(params, call);
    grid.type == Type::kFloat16 ? Run<Half>(params, grid, call) : Run<float>(params, grid, call);
  };
}

}  // namespace caffe2onnx::cuda
