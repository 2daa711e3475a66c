// Highway compiles this file once for each instruction set, and picks one at run time.
#include "../vector_targets.hpp"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "matrix_mul/matrix_mul_cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <array>

#include "matrix_mul.hpp"

HWY_BEFORE_NAMESPACE();
namespace matrix_mul::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Two vectors of columns at a time, with all the jobs' sums in registers.
template <unsigned kJobs>
void multiply_tile(const Word* matrix, const Job* jobs) {
  constexpr HWY_CAPPED(Word, kPanel / 2) kTag;
  constexpr unsigned kLanes = hn::MaxLanes(kTag);
  for (unsigned column = 0; column < kSide; column += 2 * kLanes) {
    std::array<hn::Vec<decltype(kTag)>, kJobs> left;
    for (auto& sum : left) sum = hn::Zero(kTag);
    auto right = left;
    const Word* weights = matrix + place_of(0, column);
    for (unsigned row = 0; row < kSide; ++row, weights += kPanel) {
      for (unsigned job = 0; job < kJobs; ++job) {
        const auto factor = hn::Set(kTag, jobs[job].vector[row]);
        left[job] += factor * hn::LoadU(kTag, weights);
        right[job] += factor * hn::LoadU(kTag, weights + kLanes);
      }
    }
    for (unsigned job = 0; job < kJobs; ++job) {
      hn::StoreU(left[job], kTag, jobs[job].product + column);
      hn::StoreU(right[job], kTag, jobs[job].product + column + kLanes);
    }
  }
}

void multiply(const Word* matrix, const Job* jobs, unsigned count) {
  unsigned first = 0;
  for (; first + 4 <= count; first += 4) multiply_tile<4>(matrix, jobs + first);
  for (; first < count; ++first) multiply_tile<1>(matrix, jobs + first);
}

}  // namespace matrix_mul::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace matrix_mul {

HWY_EXPORT(multiply);

void multiply_on_cpu(const Word* matrix, const Job* jobs, unsigned count) {
  HWY_DYNAMIC_DISPATCH(multiply)(matrix, jobs, count);
}

}  // namespace matrix_mul
#endif
