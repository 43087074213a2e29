// Arithmetic that gives the same bits in scalar code, in vector code and on a GPU. It uses nothing but IEEE's basic
// operations, and the build forbids fusing them, so a score on the edge of a threshold falls alike everywhere.
#pragma once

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

// e^x to about one unit in the last place, as 2^n * e^r with |r| <= ln(2) / 2.
HOST_DEVICE inline float Exp(float x) {
  constexpr float kRounder = 0x1.8p23f;  // Adding this leaves the nearest integer in the low bits.
  constexpr float kLog2E = 1.44269504f;
  constexpr float kLn2High = 0x1.62e4p-1f, kLn2Low = 1.42860682e-6f;  // n * kLn2High is exact.
  x = Min(Max(x, -104.f), 89.f);                                      // Already 0 and infinity.
  const float rounded = x * kLog2E + kRounder;
  const float n = rounded - kRounder;
  const float r = x - n * kLn2High - n * kLn2Low;
  const float r2 = r * r;
  const float tail =
      (1 / 2.f + r * (1 / 6.f)) + r2 * ((1 / 24.f + r * (1 / 120.f)) + r2 * (1 / 720.f + r * (1 / 5040.f)));
  // 2^n can lie outside float's range while the result does not, so it is applied in two halves.
  const uint32_t exponents = BitCast<uint32_t>(rounded) - BitCast<uint32_t>(kRounder) + 2 * 127;
  const uint32_t half = exponents >> 1;
  return (1 + (r + r2 * tail)) * BitCast<float>(half << 23) * BitCast<float>((exponents - half) << 23);
}

HOST_DEVICE inline float Logistic(float x) { return 1 / (1 + Exp(-x)); }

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
