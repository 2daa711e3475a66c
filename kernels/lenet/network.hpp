#pragma once

#include <cstdint>

/// LeNet's shape, and its weights in the order in which the CPU reads them.
// NOLINTBEGIN(modernize-avoid-c-arrays): device code cannot call std::array's members
namespace lenet {

inline constexpr unsigned kImageSide = 28;
inline constexpr unsigned kPixels = kImageSide * kImageSide;
inline constexpr unsigned kClasses = 10;
inline constexpr unsigned kWindow = 5;
/// Output channels that are summed together in registers, sharing each load of the input.
inline constexpr unsigned kGang = 5;

/// A 5x5 convolution, then ReLU and 2x2 max-pooling.
template <unsigned kInputsValue, unsigned kSideValue, unsigned kOutputsValue>
struct alignas(16) Convolution {
  static constexpr unsigned kInputs = kInputsValue;
  static constexpr unsigned kSide = kSideValue;
  static constexpr unsigned kOutputs = kOutputsValue;
  static constexpr unsigned kGangs = kOutputs / kGang;
  static constexpr unsigned kSumsSide = kSide - kWindow + 1;
  static constexpr unsigned kPooledSide = kSumsSide / 2;
  static constexpr unsigned kPooledArea = kPooledSide * kPooledSide;
  static constexpr unsigned kResults = kOutputs * kPooledArea;

  /// The last index is (row * kWindow + column) * kGang + member, padded for 16-byte loads.
  float taps[kGangs][kInputs][128];
  float bias[kOutputs];
};

using First = Convolution<1, kImageSide, 20>;
using Second = Convolution<First::kOutputs, First::kPooledSide, 50>;

struct Convolutions {
  First first;
  Second second;
};

struct Weights {
  Convolutions convolutions;
  float dense[kClasses][Second::kResults];
  float dense_bias[kClasses];
};

/// Writes one image's ten logits.
void logits_on_cpu(const Weights& weights, const std::uint8_t* image, float* logits);

}  // namespace lenet
// NOLINTEND(modernize-avoid-c-arrays)
