// A product on the CPU. It has no include guard, for the reason that vectors.hpp has none.
//
// Vectors run along the matrix's columns, and every sum is taken in the order of its taps. So an answer has
// the same bits whatever its batch.

// NOLINTBEGIN(*-member-init): each array is written whole before it is read

/// The most vectors of sums in a row of a tile, so that six rows of them fit the registers.
constexpr std::size_t kWidestTile = HWY_ARCH_X86 && kLanes < 16 ? 2 : 4;

HWY_INLINE Vector quickly_rectified(Vector x) {
  // Only x86's maximum gives its second operand if that is a NaN.
  return HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3 ? hn::Max(hn::Zero(kTag), x) : rectified(x);
}

/// Where some rows of a product are read and written.
struct Rows {
  static constexpr std::size_t kMost = 96;

  std::array<const float*, kMost> in;
  std::array<float*, kMost> out;
  std::size_t count = 0;
};

/// Some vectors' worth of the matrix's columns.
struct Panel {
  const std::uint32_t* taps;
  std::size_t depth;
  const float* weights;
  const float* bias;
  std::size_t column;
  std::size_t last_lanes;  ///< The columns in its last vector.
  bool rectifies;
  bool fetches;
};

/// With `kFetches`, the rows are requests, which lie end to end in another core's cache.
template <std::size_t kRows, std::size_t kVectors, bool kFetches = false>
HWY_INLINE void multiply_tile(const Panel& panel, const Rows& rows, std::size_t first) {
  std::array<const float*, kRows> in;
  std::array<std::array<Vector, kVectors>, kRows> sums;
#pragma GCC unroll 8
  for (std::size_t row = 0; row < kRows; ++row) {
    in[row] = rows.in[first + row];
#pragma GCC unroll 4
    for (std::size_t v = 0; v < kVectors; ++v) sums[row][v] = hn::LoadU(kTag, panel.bias + v * kLanes);
  }

  const std::size_t strip_floats = panel.depth * kStrip;
  const float* weights = panel.weights;
  const std::uint32_t* tap = panel.taps;
  const std::uint32_t* const end = tap + panel.depth;
  [[maybe_unused]] const float* next_tile = in.back() + panel.depth;
  do {
    if constexpr (kFetches) __builtin_prefetch(std::exchange(next_tile, next_tile + kRows));
    std::array<Vector, kVectors> factors;
#pragma GCC unroll 4
    for (std::size_t v = 0; v < kVectors; ++v)
      factors[v] = hn::LoadU(kTag, weights + v * kLanes / kStrip * strip_floats + v * kLanes % kStrip);
#pragma GCC unroll 8
    for (std::size_t row = 0; row < kRows; ++row) {
      const Vector value = hn::Set(kTag, in[row][*tap]);
#pragma GCC unroll 4
      for (std::size_t v = 0; v < kVectors; ++v) sums[row][v] = hn::MulAdd(value, factors[v], sums[row][v]);
    }
    weights += kStrip;
  } while (++tap != end);

  if (panel.rectifies) {
#pragma GCC unroll 32
    for (std::size_t i = 0; i < kRows * kVectors; ++i)
      sums[i / kVectors][i % kVectors] = quickly_rectified(sums[i / kVectors][i % kVectors]);
  }
  const std::size_t column = panel.column;
  const bool is_whole = panel.last_lanes == kLanes;  // AMD's cores take a dozen cycles over a masked store.
  const std::size_t last_lanes = panel.last_lanes;
#pragma GCC unroll 8
  for (std::size_t row = 0; row < kRows; ++row) {
    float* const out = rows.out[first + row] + column;
#pragma GCC unroll 4
    for (std::size_t v = 0; v + 1 < kVectors; ++v) hn::StoreU(sums[row][v], kTag, out + v * kLanes);
    if (is_whole) {
      hn::StoreU(sums[row].back(), kTag, out + (kVectors - 1) * kLanes);
    } else {
      store_first(sums[row].back(), last_lanes, out + (kVectors - 1) * kLanes);
    }
  }
}

template <std::size_t kVectors>
HWY_NOINLINE void multiply_panel(const Panel& panel, const Rows& rows) {
  constexpr std::size_t kTallest = 2 * kVectors > kWidestTile ? 6 : 8;
  std::size_t row = 0;
  if (panel.fetches) {
    for (; row + kTallest < rows.count; row += kTallest)
      multiply_tile<kTallest, kVectors, true>(panel, rows, row);
  }
  for (; row + kTallest <= rows.count; row += kTallest) multiply_tile<kTallest, kVectors>(panel, rows, row);
  for (; row + 4 <= rows.count; row += 4) multiply_tile<4, kVectors>(panel, rows, row);
  for (; row < rows.count; ++row) multiply_tile<1, kVectors>(panel, rows, row);
}

inline void multiply_rows(const Step& step, const Frame& frame, const Rows& rows) {
  for (std::size_t column = 0; column < step.columns; column += kWidestTile * kLanes) {
    const std::size_t columns = std::min(kWidestTile * kLanes, step.columns - column);
    const std::size_t vectors = (columns - 1) / kLanes + 1;
    const float* weights =
        frame.weights + step.matrix + column / kStrip * kStrip * step.depth + column % kStrip;
    const Panel panel{.taps = frame.tables + step.a.taps,
                      .depth = step.depth,
                      .weights = weights,
                      .bias = frame.weights + step.bias + column,
                      .column = column,
                      .last_lanes = (columns - 1) % kLanes + 1,
                      .rectifies = step.activation.function == Function::kRelu,
                      .fetches = column == 0 && step.reads_request != 0 && step.count == 1};
    if (vectors == 1) multiply_panel<1>(panel, rows);
    if (vectors == 2) multiply_panel<2>(panel, rows);
    if constexpr (kWidestTile == 4) {
      if (vectors == 3) multiply_panel<3>(panel, rows);
      if (vectors == 4) multiply_panel<4>(panel, rows);
    }
  }
}

/// The step and the frame are copies, which no store can change.
inline void multiply(const Step step, const Frame frame, const Job* jobs) {  // NOLINT(*-value-param)
  const std::uint32_t* const places = frame.tables + step.a.places;
  Rows rows;
  std::size_t count = 0;
  const auto add_row = [&](std::size_t sample, std::size_t place, std::size_t first_result) {
    float* const arena = frame.arenas + sample * frame.arena_floats;
    const Job job = jobs[sample];
    rows.in[count] = (step.reads_request != 0 ? reinterpret_cast<const float*>(job.request) : arena) + place;
    rows.out[count] = step.writes_reply != 0 ? reinterpret_cast<float*>(job.reply) : arena + first_result;
    if (++count < Rows::kMost) return;
    rows.count = std::exchange(count, 0);
    multiply_rows(step, frame, rows);
  };
  if (step.count == 1) {
    for (std::size_t sample = 0; sample < frame.samples; ++sample) add_row(sample, step.a.first, step.out);
  } else {
    for (std::size_t sample = 0; sample < frame.samples; ++sample) {
      for (std::size_t row = 0; row < step.count; ++row)
        add_row(sample, step.a.first + places[row], step.out + row * step.columns);
    }
  }
  rows.count = count;
  if (count > 0) multiply_rows(step, frame, rows);
}

// NOLINTEND(*-member-init)
