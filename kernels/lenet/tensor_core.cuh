#pragma once

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

#include <cstring>

/// Products of float32's accuracy from a tensor core's FP16.
///
/// FP16 keeps 11 bits, which is too few, so each factor is the sum of a high and a low half. With
/// group = lane / 4 and member = lane % 4, a lane holds
///   of the 16x16 left factor, four columns of rows group and group + 8;
///   of the 16x8 right factor, the same four rows of column group;
///   of the 16x8 sums, columns 2 member and 2 member + 1 at row group, and then at row group + 8.
/// Each member has its own four, and their order among the 16 does not change a product.
// NOLINTBEGIN(modernize-avoid-c-arrays): device code cannot call std::array's members
namespace lenet {

inline constexpr unsigned kLanes = 32;
inline constexpr unsigned kMembers = 4;
inline constexpr unsigned kGroups = kLanes / kMembers;

/// Pairs of FP16: the first two columns of the upper row and of the lower, and then their last two.
struct alignas(16) Left {
  unsigned pairs[4];
};

/// Four numbers, as pairs of FP16. Either half is a lane's part of a right factor.
struct alignas(16) Quad {
  unsigned high[2];
  unsigned low[2];
};

#ifdef __CUDACC__

struct Halves {
  unsigned high, low;
};

__host__ __device__ inline unsigned bits_of(__half2 pair) {
  unsigned bits = 0;
  std::memcpy(&bits, &pair, sizeof bits);
  return bits;
}

/// Both numbers must be within FP16's range. The first takes each word's lower 16 bits.
__host__ __device__ inline Halves split(float first, float second) {
  const __half2 high = __floats2half2_rn(first, second);
  const float2 kept = __half22float2(high);
  return {bits_of(high), bits_of(__floats2half2_rn(first - kept.x, second - kept.y))};
}

__host__ __device__ inline Quad split(const float* four) {
  const Halves front = split(four[0], four[1]);
  const Halves back = split(four[2], four[3]);
  return {{front.high, back.high}, {front.low, back.low}};
}

/// sums += left right, by a whole warp. It rounds towards zero, so a long sum drifts.
__device__ __forceinline__ void multiply_add(float (&sums)[4], const Left& left, const unsigned (&right)[2]) {
#if __CUDA_ARCH__ >= 800 && defined(MARGAY_DETAIL_FIBERS)
  fibers::mma_m16n8k16_f16(sums, left.pairs, right);
#elif __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(left.pairs[0]), "r"(left.pairs[1]), "r"(left.pairs[2]), "r"(left.pairs[3]), "r"(right[0]),
        "r"(right[1]));
#else
  for (unsigned i = 0; i < 2; ++i) {  // Turing takes eight columns at a time.
#ifdef MARGAY_DETAIL_FIBERS
    fibers::mma_m16n8k8_f16(sums, &left.pairs[2 * i], &right[i]);
#else
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(left.pairs[2 * i]), "r"(left.pairs[2 * i + 1]), "r"(right[i]));
#endif
  }
#endif
}

#endif

}  // namespace lenet
// NOLINTEND(modernize-avoid-c-arrays)
