#pragma once

#include <margay/kernel.hpp>

#include "network.hpp"
#include "tensor_core.cuh"

/// LeNet's convolutions as matrix products, and its weights in the order in which a warp's lanes load them.
// NOLINTBEGIN(modernize-avoid-c-arrays): device code cannot call std::array's members
namespace lenet {

/// A channel's result is its sum times `scale`, plus `bias`.
struct alignas(8) Finish {
  float scale, bias;
};

/// Pixels on the left, and taps on the right. A row is a patch of 5 by 6 pixels, which holds two windows side
/// by side, and a channel has a column for each. Row group + 8 is the patch one line below row group's. So a
/// lane's four sums are the cells of one pool.
struct FirstProduct {
  static constexpr unsigned kPairsPerLine = (kWindow + 1) / 2;
  static constexpr unsigned kPairs = kWindow * kPairsPerLine;
  static constexpr unsigned kSteps = 2;
  /// A strip is eight columns, which give each member one channel.
  static constexpr unsigned kStrips = First::kOutputs / kMembers;

  /// Which of a patch's pairs of pixels a member holds. The one past `kPairs` has taps of zero.
  MARGAY_FN static constexpr unsigned pair_of(unsigned step, unsigned half, unsigned member) {
    return (2 * step + half) * kMembers + member;
  }
  /// A member's first four channels make a Quad, and the members' fifth make another between them.
  static constexpr unsigned channel_of(unsigned strip, unsigned member) {
    return strip < 4 ? 4 * member + strip : 4 * kMembers + member;
  }

  Quad taps[kStrips][kSteps][kLanes];
  Finish finish[kStrips][kMembers];
};

/// Taps on the left, with a row for each channel, and on the right a column for each position in one line of
/// sums. The inputs lie channel by channel within a position, so a line of a window is 25 Quads in a row.
struct SecondProduct {
  static constexpr unsigned kQuadsPerPosition = Second::kInputs / 4;
  static constexpr unsigned kQuadsPerLine = kWindow * kQuadsPerPosition;
  static constexpr unsigned kQuads = kWindow * kQuadsPerLine;
  static constexpr unsigned kSteps = 32;
  /// A band is 16 rows. Those past the last channel are zero.
  static constexpr unsigned kBands = 4;
  /// A warp sums so many bands for so many lines, which makes it one part of an image's work.
  static constexpr unsigned kPartBands = 2;
  static constexpr unsigned kPartLines = 4;
  static constexpr unsigned kParts = kBands / kPartBands * (Second::kSumsSide / kPartLines);

  /// Which of a window's Quads a member holds. Those past `kQuads` have taps of zero. Eight lanes load at
  /// once, for two positions that are five Quads apart, so taking every other Quad gives each its own banks.
  MARGAY_FN static constexpr unsigned quad_of(unsigned step, unsigned member) {
    return step / 2 * 2 * kMembers + 2 * member + step % 2;
  }
  MARGAY_FN static constexpr unsigned first_band_of(unsigned part) { return part % 2 * kPartBands; }
  MARGAY_FN static constexpr unsigned first_line_of(unsigned part) { return part / 2 * kPartLines; }

  struct Band {
    Left high[kLanes];
    Left low[kLanes];
  };
  struct Taps {
    Band steps[kSteps][kBands];
  };

  Taps taps;
  Finish finish[kBands][2][kGroups];
};

/// Something for each result that a lane pools from one band: by row of the two, and then by pair of lines.
struct alignas(16) Pooled {
  float values[2][SecondProduct::kPartLines / 2];
};

struct GpuWeights {
  FirstProduct first;
  SecondProduct second;
  Pooled dense[SecondProduct::kParts][kClasses][SecondProduct::kPartBands][kLanes];
  float dense_bias[kClasses];
};

}  // namespace lenet
// NOLINTEND(modernize-avoid-c-arrays)
