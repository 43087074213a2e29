// onnxruntime never folds a custom operator into a constant, so the corners are computed once per shape and copied.
#include "common/prior_box.h"

#include <algorithm>
#include <array>
#include <deque>
#include <memory>
#include <mutex>

#include "cpu/kernels.h"
#include "cpu/vectorized.h"

namespace caffe2onnx::cpu {
namespace {

// The corners of the latest few shapes. A reader keeps its entry alive, so it copies without the lock.
template <class T>
class CornerCache {
 public:
  void Write(const PriorBoxParams& params, const PriorGrid& grid, T* corners) {
    const Sizes sizes{grid.cells.height, grid.cells.width, grid.image.height, grid.image.width};
    if (const auto entry = Find(sizes)) {
      std::copy(entry->corners.begin(), entry->corners.end(), corners);
      return;
    }
    for (int i = 0; i < grid.priors; ++i) StoreBox(grid.Prior(params.table.data(), i), corners + 4 * i);
    if (grid.priors <= kMostPriors) Add(std::make_shared<Entry>(Entry{sizes, {corners, corners + 4 * grid.priors}}));
  }

 private:
  static constexpr size_t kMostShapes = 8;
  static constexpr int kMostPriors = 1 << 20;

  using Sizes = std::array<int, 4>;

  struct Entry {
    Sizes sizes;
    std::vector<T> corners;
  };

  std::shared_ptr<const Entry> Find(const Sizes& sizes) {
    const std::lock_guard lock(mutex_);
    for (const auto& entry : entries_) {
      if (entry->sizes == sizes) return entry;
    }
    return nullptr;
  }

  void Add(std::shared_ptr<const Entry> entry) {
    const std::lock_guard lock(mutex_);
    entries_.push_front(std::move(entry));
    if (entries_.size() > kMostShapes) entries_.pop_back();
  }

  std::mutex mutex_;
  std::deque<std::shared_ptr<const Entry>> entries_;
};

template <class T>
void Run(const PriorBoxParams& params, const PriorGrid& grid, CornerCache<T>& cache, Call& call) {
  T* corners = call.Output<T>(0, grid.OutputShape());
  cache.Write(params, grid, corners);
  std::array<T, 4> variances;
  std::copy_n(static_cast<const T*>(grid.variances), 4, variances.begin());
  Vectorized([variances, priors = grid.priors, out = corners + 4 * grid.priors](auto) {
    for (int prior = 0; prior < priors; ++prior) {
      for (int i = 0; i < 4; ++i) out[4 * prior + i] = variances[i];
    }
  });
}

}  // namespace

Kernel PriorBox(const Attributes& attributes) {
  return [params = PriorBoxParams(attributes), floats = std::make_shared<CornerCache<float>>(),
          halves = std::make_shared<CornerCache<Half>>()](Call& call) {
    const PriorGrid grid(params, call);
    grid.type == Type::kFloat16 ? Run(params, grid, *halves, call) : Run(params, grid, *floats, call);
  };
}

}  // namespace caffe2onnx::cpu
