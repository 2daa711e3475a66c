#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "gpu_layout.cuh"

/// Makes the GPU's weights at set-up.
///
/// FP16 overflows at 65,504, and a small number's low half underflows. So each channel's taps, and each of
/// the first layer's results, are counted in a unit that puts their bound just under 2^15. Units are powers
/// of two, which round nothing.
namespace lenet {

#ifdef __CUDACC__

class Packer {
 public:
  explicit Packer(const Weights& weights) : weights_{weights} {}

  [[nodiscard]] std::vector<GpuWeights> pack() {
    std::vector<GpuWeights> one(1);
    GpuWeights& packed = one.front();
    for (unsigned strip = 0; strip < FirstProduct::kStrips; ++strip) {
      for (unsigned member = 0; member < kMembers; ++member) pack_first(strip, member, packed.first);
    }
    for (unsigned channel = 0; channel < Second::kOutputs; ++channel) pack_second(channel, packed.second);
    for (unsigned part = 0; part < SecondProduct::kParts; ++part) {
      for (unsigned label = 0; label < kClasses; ++label) pack_dense(part, label, packed);
    }
    std::ranges::copy(weights_.dense_bias, packed.dense_bias);
    return one;
  }

 private:
  static constexpr unsigned kTaps = kWindow * kWindow;
  static constexpr double kWhite = 255;

  /// Zero for numbers that are all zero.
  static double unit_for(double bound) {
    return bound > 0 && std::isfinite(bound) ? std::ldexp(1.0, std::ilogb(bound) - 14) : bound;
  }
  static float in_units(double value, double unit) {
    return unit == 0 ? 0 : static_cast<float>(value / unit);
  }

  template <class Layer>
  static double tap_of(const Layer& layer, unsigned output, unsigned input, unsigned tap) {
    return layer.taps[output / kGang][input][tap * kGang + output % kGang];
  }

  /// The channel of one strip and member: its two columns, and its unit.
  void pack_first(unsigned strip, unsigned owner, FirstProduct& product) {
    const First& layer = weights_.convolutions.first;
    const unsigned channel = FirstProduct::channel_of(strip, owner);
    double largest_tap = 0;
    double largest_result = std::max(layer.bias[channel], 0.0F);
    for (unsigned tap = 0; tap < kTaps; ++tap) {
      const double size = std::abs(tap_of(layer, channel, 0, tap));
      largest_tap = std::max(largest_tap, size);
      largest_result += kWhite * size;
    }
    const double unit = unit_for(largest_tap);
    const double result_unit = first_units_[channel] = unit_for(largest_result);
    product.finish[strip][owner] = {in_units(unit, result_unit), in_units(layer.bias[channel], result_unit)};

    for (unsigned window = 0; window < 2; ++window) {
      for (unsigned i = 0; i < FirstProduct::kSteps * kMembers; ++i) {
        const unsigned step = i / kMembers;
        const unsigned member = i % kMembers;
        std::array<float, 4> four{};
        for (unsigned k = 0; k < four.size(); ++k) {
          const unsigned pair = FirstProduct::pair_of(step, k / 2, member);
          const unsigned line = pair / FirstProduct::kPairsPerLine;
          const unsigned column = pair % FirstProduct::kPairsPerLine * 2 + k % 2;
          if (line < kWindow && column >= window && column < window + kWindow)
            four[k] = in_units(tap_of(layer, channel, 0, line * kWindow + column - window), unit);
        }
        product.taps[strip][step][(2 * owner + window) * kMembers + member] = split(four.data());
      }
    }
  }

  /// One channel's row, for inputs that come in `first_units_`.
  void pack_second(unsigned channel, SecondProduct& product) const {
    const Second& layer = weights_.convolutions.second;
    std::array<double, std::size_t{SecondProduct::kSteps} * kMembers * 4> taps{};
    double largest = 0;
    for (unsigned i = 0; i < kTaps * Second::kInputs; ++i) {
      const unsigned input = i % Second::kInputs;
      taps[i] = tap_of(layer, channel, input, i / Second::kInputs) * first_units_[input];
      largest = std::max(largest, std::abs(taps[i]));
    }
    const double unit = unit_for(largest);
    const unsigned band = channel / kGroups / 2;
    const unsigned row = channel / kGroups % 2;
    const unsigned group = channel % kGroups;
    product.finish[band][row][group] = {static_cast<float>(unit), layer.bias[channel]};

    for (unsigned step = 0; step < SecondProduct::kSteps; ++step) {
      SecondProduct::Band& factor = product.taps.steps[step][band];
      for (unsigned member = 0; member < kMembers; ++member) {
        for (unsigned half = 0; half < 2; ++half) {
          const unsigned first = 4 * SecondProduct::quad_of(step, member) + 2 * half;
          const Halves pair = split(in_units(taps[first], unit), in_units(taps[first + 1], unit));
          factor.high[group * kMembers + member].pairs[2 * half + row] = pair.high;
          factor.low[group * kMembers + member].pairs[2 * half + row] = pair.low;
        }
      }
    }
  }

  void pack_dense(unsigned part, unsigned label, GpuWeights& packed) const {
    constexpr unsigned kLines = SecondProduct::kPartLines / 2;
    for (unsigned i = 0; i < SecondProduct::kPartBands * 2 * kGroups; ++i) {
      const unsigned channel = SecondProduct::first_band_of(part) * 2 * kGroups + i;
      if (channel >= Second::kOutputs) return;
      const float* inputs = &weights_.dense[label][channel * Second::kPooledArea +
                                                   SecondProduct::first_line_of(part) / 2 * kMembers];
      for (unsigned member = 0; member < kMembers; ++member) {
        Pooled& own = packed.dense[part][label][i / kGroups / 2][i % kGroups * kMembers + member];
        for (unsigned line = 0; line < kLines; ++line)
          own.values[i / kGroups % 2][line] = inputs[line * kMembers + member];
      }
    }
  }

  const Weights& weights_;
  std::array<double, First::kOutputs> first_units_{};
};

#endif

}  // namespace lenet
