// Runs a block's threads as fibers. Each runs alone from one barrier to the next, in an order that is shuffled every
// time, as is the order of blocks. So a missing barrier, or a reliance on the order of atomics, changes the result.
#include <cuda_runtime.h>
#include <ucontext.h>

#include <algorithm>
#include <mutex>
#include <numeric>
#include <random>
#include <vector>

namespace {

constexpr size_t kStackBytes = 32 << 10;
constexpr unsigned kMostThreads = 1024;

struct Fiber {
  ucontext_t context;
  std::vector<char> stack;
  bool finished;
};

std::mutex launching;
std::mt19937 shuffler;
std::vector<Fiber> fibers(kMostThreads);
ucontext_t scheduler;
const std::function<void()>* thread_body;

void RunThread() {
  (*thread_body)();
  fibers[threadIdx.x].finished = true;
}

void Prepare(Fiber& fiber) {
  fiber.stack.resize(kStackBytes);
  fiber.finished = false;
  getcontext(&fiber.context);
  fiber.context.uc_stack = {fiber.stack.data(), 0, kStackBytes};
  fiber.context.uc_link = &scheduler;
  makecontext(&fiber.context, RunThread, 0);
}

std::vector<unsigned> Indices(unsigned count) {
  std::vector<unsigned> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

// Returns false if some threads finish while others wait at a barrier.
bool RunBlock() {
  std::vector<unsigned> order = Indices(blockDim.x);
  for (const unsigned thread : order) Prepare(fibers[thread]);
  size_t finished = 0;
  while (finished == 0) {
    std::shuffle(order.begin(), order.end(), shuffler);
    for (const unsigned thread : order) {
      threadIdx.x = thread;
      swapcontext(&scheduler, &fibers[thread].context);
      finished += fibers[thread].finished;
    }
  }
  return finished == order.size();
}

// A switch between fibers is slow, so most runs use blocks far smaller than the kernel asks for.
unsigned ThreadLimit() {
  const char* limit = std::getenv("CAFFE2ONNX_EMULATED_THREADS");
  return limit ? std::atoi(limit) : kMostThreads;
}

}  // namespace

void __syncthreads() { swapcontext(&fibers[threadIdx.x].context, &scheduler); }

int atomicAdd(int* address, int value) { return (*address += value) - value; }

cudaError_t EmulateLaunch(const cudaLaunchConfig_t& config, const std::function<void()>& thread) {
  const std::lock_guard lock(launching);
  gridDim = config.gridDim;
  blockDim = config.blockDim;
  if (gridDim.x == 0 || blockDim.x == 0 || blockDim.x > kMostThreads) return cudaErrorInvalidConfiguration;
  blockDim.x = std::min(blockDim.x, ThreadLimit());
  thread_body = &thread;
  std::vector<unsigned> blocks = Indices(gridDim.x);
  std::shuffle(blocks.begin(), blocks.end(), shuffler);
  for (const unsigned block : blocks) {
    blockIdx.x = block;
    if (!RunBlock()) return cudaErrorLaunchFailure;
  }
  return cudaSuccess;
}
