#pragma once

// The part of <cuda_fp16.h> that margay uses.

#include "../grid.hpp"

struct alignas(4) __half2 {
  std::uint16_t x, y;
};

inline __half2 __floats2half2_rn(float x, float y) { return {fibers::to_half(x), fibers::to_half(y)}; }
inline float2 __half22float2(__half2 pair) { return {fibers::from_half(pair.x), fibers::from_half(pair.y)}; }
