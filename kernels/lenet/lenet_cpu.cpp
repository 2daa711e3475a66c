// Highway compiles this file once for each instruction set, and picks one at run time.
#include "../vector_targets.hpp"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lenet/lenet_cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "network.hpp"

HWY_BEFORE_NAMESPACE();
// NOLINTBEGIN(*-member-init): each buffer is written whole before it is read
namespace lenet::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr HWY_CAPPED(float, 16) kTag;
constexpr std::size_t kLanes = hn::MaxLanes(kTag);
using Vector = hn::Vec<decltype(kTag)>;

/// The input once for each column of the window, with rows cut to the width of the sums. What one tap
/// multiplies for all positions is then contiguous, so vectors run along positions and no lane is wasted.
template <class Layer>
class Shifted {
 public:
  explicit Shifted(const float* inputs) {
    for (std::size_t plane = 0; plane < Layer::kInputs * kWindow; ++plane) {
      for (std::size_t row = 0; row < Layer::kSide; ++row) {
        std::memcpy(&values_[plane * kPlane + row * Layer::kSumsSide],
                    inputs + (plane / kWindow * Layer::kSide + row) * Layer::kSide + plane % kWindow,
                    Layer::kSumsSide * sizeof(float));
      }
    }
  }

  [[nodiscard]] const float* under_tap(std::size_t input, std::size_t row, std::size_t column) const {
    return &values_[(input * kWindow + column) * kPlane + row * Layer::kSumsSide];
  }

 private:
  static constexpr std::size_t kPlane = Layer::kSide * Layer::kSumsSide;

  alignas(64) std::array<float, Layer::kInputs * kWindow * kPlane> values_;
};

/// One gang's sums at two vectors of positions: ten registers, which every instruction set has.
template <class Layer>
HWY_INLINE void sum_tile(const Layer& layer, const Shifted<Layer>& shifted, std::size_t gang,
                         std::size_t position, float* sums) {
  std::array<Vector, kGang> left;
  for (std::size_t member = 0; member < kGang; ++member)
    left[member] = hn::Set(kTag, layer.bias[gang * kGang + member]);
  auto right = left;
  for (std::size_t input = 0; input < Layer::kInputs; ++input) {
    const float* taps = layer.taps[gang][input];
#pragma GCC unroll 1
    for (std::size_t row = 0; row < kWindow; ++row) {
      for (std::size_t column = 0; column < kWindow; ++column) {
        const float* values = shifted.under_tap(input, row, column) + position;
        const Vector first = hn::LoadU(kTag, values);
        const Vector second = hn::LoadU(kTag, values + kLanes);
        for (std::size_t member = 0; member < kGang; ++member) {
          const Vector tap = hn::Set(kTag, *taps++);
          left[member] = hn::MulAdd(tap, first, left[member]);
          right[member] = hn::MulAdd(tap, second, right[member]);
        }
      }
    }
  }
  for (std::size_t member = 0; member < kGang; ++member) {
    float* row = sums + member * Layer::kSumsSide * Layer::kSumsSide + position;
    hn::Store(left[member], kTag, row);
    hn::Store(right[member], kTag, row + kLanes);
  }
}

/// ReLU and 2x2 max-pooling, four results at a time.
template <class Layer>
HWY_INLINE void pool_gang(const float* sums, float* pooled) {
  constexpr HWY_CAPPED(float, 4) kQuad;
  for (std::size_t row = 0; row < kGang * Layer::kPooledSide; ++row, sums += 2 * Layer::kSumsSide) {
    for (std::size_t column = 0; column < Layer::kPooledSide; column += hn::Lanes(kQuad)) {
      auto largest = hn::Zero(kQuad);
      for (const float* pairs : {sums + 2 * column, sums + 2 * column + Layer::kSumsSide}) {
        const auto low = hn::LoadU(kQuad, pairs);
        const auto high = hn::LoadU(kQuad, pairs + hn::Lanes(kQuad));
#if HWY_TARGET == HWY_SCALAR
        largest = hn::Max(largest, hn::Max(low, high));
#else
        largest =
            hn::Max(largest, hn::Max(hn::ConcatEven(kQuad, high, low), hn::ConcatOdd(kQuad, high, low)));
#endif
      }
      hn::StoreU(largest, kQuad, pooled + row * Layer::kPooledSide + column);
    }
  }
}

template <class Layer>
void convolve(const Layer& layer, const float* inputs, float* outputs) {
  constexpr std::size_t kPositions = Layer::kSumsSide * Layer::kSumsSide;
  static_assert(kPositions % (2 * kLanes) == 0);
  const Shifted<Layer> shifted{inputs};
  alignas(64) std::array<float, kGang * kPositions> sums;
  for (std::size_t gang = 0; gang < Layer::kGangs; ++gang) {
    for (std::size_t position = 0; position < kPositions; position += 2 * kLanes) {
      sum_tile(layer, shifted, gang, position, sums.data());
    }
    pool_gang<Layer>(sums.data(), outputs + gang * kGang * Layer::kPooledArea);
  }
}

void logits(const Weights& weights, const std::uint8_t* image, float* results) {
  std::array<float, kPixels> pixels;
  std::array<float, First::kResults> first;
  std::array<float, Second::kResults> second;
  for (std::size_t i = 0; i < kPixels; ++i) pixels[i] = image[i];
  convolve(weights.convolutions.first, pixels.data(), first.data());
  convolve(weights.convolutions.second, first.data(), second.data());

  std::array<Vector, kClasses> sums;
  for (Vector& sum : sums) sum = hn::Zero(kTag);
  for (std::size_t i = 0; i < second.size(); i += kLanes) {
    for (std::size_t label = 0; label < kClasses; ++label) {
      sums[label] =
          hn::MulAdd(hn::LoadU(kTag, &weights.dense[label][i]), hn::LoadU(kTag, &second[i]), sums[label]);
    }
  }
  for (std::size_t label = 0; label < kClasses; ++label) {
    results[label] = hn::GetLane(hn::SumOfLanes(kTag, sums[label])) + weights.dense_bias[label];
  }
}

}  // namespace lenet::HWY_NAMESPACE
// NOLINTEND(*-member-init)
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lenet {

HWY_EXPORT(logits);

void logits_on_cpu(const Weights& weights, const std::uint8_t* image, float* results) {
  HWY_DYNAMIC_DISPATCH(logits)(weights, image, results);
}

}  // namespace lenet
#endif
