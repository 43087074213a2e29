// Arithmetic that gives the same bits in scalar code, in vector code and on a GPU. It uses nothing but IEEE's basic
// operations, and the build forbids fusing them, so a score on the edge of a threshold falls alike everywhere.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define HOST_DEVICE __host__ __device__
#else
#define HOST_DEVICE
#endif

namespace caffe2onnx {

template <class To, class From>
HOST_DEVICE inline To BitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// Like std::min and std::max, these return `a` when either side is NaN.
template <class T>
HOST_DEVICE inline T Min(T a, T b) {
  return b < a ? b : a;
}

template <class T>
HOST_DEVICE inline T Max(T a, T b) {
  return a < b ? b : a;
}

// Functions of a type V take a float, or one of the vectors of floats in cpu/vectorized.h.
template <class V>
constexpr int kLanes = sizeof(V) / sizeof(float);

template <class V>
struct BitsOf {
  using Type = uint32_t;
};

template <class V>
HOST_DEVICE inline V Load(const float* from) {
  V values;
  if constexpr (kLanes<V> == 1) {
    values = *from;  // On a GPU, memcpy would move single bytes.
  } else {
    memcpy(&values, from, sizeof values);
  }
  return values;
}

template <class V>
HOST_DEVICE inline void Store(V values, float* to) {
  if constexpr (kLanes<V> == 1) {
    *to = values;
  } else {
    memcpy(to, &values, sizeof values);
  }
}

// Asks a CPU to start loading values[offset], which may lie outside the array.
HOST_DEVICE inline void Prefetch([[maybe_unused]] const float* values, [[maybe_unused]] size_t offset = 0) {
#if defined(__GNUC__) && !defined(__CUDACC__)
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(values) + offset * sizeof(float)));
  __asm__ volatile("");  // GCC would delete a function that does nothing but prefetch.
#endif
}

template <class V>
HOST_DEVICE inline bool AnyAbove(V values, float limit) {
  const auto above = values > limit;
  uint64_t words[(sizeof above + 7) / 8] = {}, any = 0;
  memcpy(words, &above, sizeof above);
  for (const uint64_t word : words) any |= word;
  return any != 0;
}

// e^x to one unit in the last place, as 2^n * e^r with |r| <= ln(2) / 2. Results at the very ends of float's range,
// below 1e-38 or above 2e38, may become 0 and infinity.
template <class V>
HOST_DEVICE inline V Exp(V x) {
  constexpr float kRounder = 0x1.8p23f + 127;  // Adding this leaves n in the low bits, with the exponent's bias.
  constexpr float kLog2E = 1.44269504f;
  constexpr float kLn2High = 0x1.62e4p-1f, kLn2Low = 1.42860682e-6f;  // n * kLn2High is exact.
  const V rounded = x * kLog2E + kRounder;
  const V n = rounded - kRounder;
  const V r = x - n * kLn2High - n * kLn2Low, r2 = r * r;
  // A minimax fit of (e^r - 1 - r) / r^2.
  const V tail = (0.49999994f + r * 0.166665211f) + r2 * ((0.041668389f + r * 0.00836874545f) + r2 * 0.00138145406f);
  const V power = (1.f + (r + r2 * tail)) * BitCast<V>(BitCast<typename BitsOf<V>::Type>(rounded) << 23);
  const V floored = x < -88.f ? V{} : power;
  return x > 89.f ? V{} + INFINITY : floored;
}

template <class V>
HOST_DEVICE inline V Logistic(V x) {
  return 1.f / (1.f + Exp(-x));
}

// IEEE binary16, for storage only.
struct Half {
  uint16_t bits;

  Half() = default;

  // Rounds to nearest, ties to even.
  HOST_DEVICE explicit Half(float value) {
    const uint32_t sign = BitCast<uint32_t>(value) & 0x80000000u, magnitude = BitCast<uint32_t>(value) ^ sign;
    const float absolute = BitCast<float>(magnitude);
    uint32_t rest;
    if (absolute < 0x1p-14f) {
      // Floats next to 0.5 are spaced like subnormal halves, so the addition does the rounding.
      rest = BitCast<uint32_t>(absolute + 0.5f) - BitCast<uint32_t>(0.5f);
    } else if (absolute < 0x1p16f) {
      rest = (magnitude - ((127 - 15) << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    } else {
      rest = absolute == absolute ? 0x7c00 : 0x7e00;  // Infinity or NaN.
    }
    bits = static_cast<uint16_t>(sign >> 16 | rest);
  }
};

}  // namespace caffe2onnx
