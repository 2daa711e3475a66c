#pragma once

#include <cmath>

#include "gpu_layout.cuh"

/// LeNet's layers for a thread block. An image's sums have one order, whatever its batch.
// NOLINTBEGIN(modernize-avoid-c-arrays): device code cannot call std::array's members
namespace lenet {

/// Images that a block works on at once: the second convolution then has exactly one part a warp.
inline constexpr unsigned kTile = 2;
inline constexpr unsigned kWarps = kTile * SecondProduct::kParts;
inline constexpr unsigned kThreads = kWarps * kLanes;

/// Padded, so that the banks run on from the end of one line of a window to the start of the next.
inline constexpr unsigned kLineQuads = (Second::kSide + 1) * SecondProduct::kQuadsPerPosition;
static_assert(kLineQuads % 8 == SecondProduct::kQuadsPerLine % 8);

struct Activations {
  /// Pairs of FP16, which holds a pixel exactly.
  alignas(16) unsigned pixels[kTile][kPixels / 2];
  Quad first[kTile][Second::kSide * kLineQuads];
  alignas(16) float logit_parts[kTile][kClasses][SecondProduct::kParts];
};

#ifdef __CUDACC__

/// Images that wait in registers: four pixels of each for each of the first 196 threads, or zeros for a body
/// of the wrong size. A batch of the default size thus takes one round trip over PCIe.
class WaitingImages {
 public:
  static constexpr unsigned kMost = 4 * kTile;

  __device__ __forceinline__ void fetch(const margay::Batch& batch, unsigned first) {
#pragma unroll
    for (unsigned& word : words_) word = 0;
#pragma unroll
    for (unsigned image = 0; image < kMost; ++image) {
      if (first + image >= batch.size() || threadIdx.x >= kPixels / 4) break;
      const margay::Call call = batch[first + image];
      if (call.request().size() == kPixels) words_[image] = call.request<unsigned>()[threadIdx.x];
    }
  }

  __device__ __forceinline__ void move_tile_to(Activations& activations) {
    for (unsigned image = 0; image < kTile && threadIdx.x < kPixels / 4; ++image) {
      const auto grey = [&](unsigned i) { return static_cast<float>(words_[image] >> 8 * i & 0xFFU); };
      reinterpret_cast<uint2*>(activations.pixels[image])[threadIdx.x] = {
          bits_of(__floats2half2_rn(grey(0), grey(1))), bits_of(__floats2half2_rn(grey(2), grey(3)))};
    }
    for (unsigned image = kTile; image < kMost; ++image) words_[image - kTile] = words_[image];
  }

 private:
  unsigned words_[kMost] = {};
};

/// Combines all the lanes' values, and gives the result to each.
template <class Combine>
__device__ __forceinline__ float across_warp(float value, const Combine& combine) {
#pragma unroll
  for (unsigned distance = kLanes / 2; distance > 0; distance /= 2)
    value = combine(value, __shfl_xor_sync(~0U, value, distance));
  return value;
}

__device__ __forceinline__ float sum_of_warp(float value) {
  return across_warp(value, [](float a, float b) { return a + b; });
}

/// Pools four sums, and applies ReLU.
__device__ __forceinline__ float pool(float a, float b, float c, float d, Finish finish) {
  return fmaxf(fmaf(fmaxf(fmaxf(a, b), fmaxf(c, d)), finish.scale, finish.bias), 0);
}

/// The first convolution, with all its taps in registers.
class FirstLayer {
 public:
  __device__ __forceinline__ explicit FirstLayer(const FirstProduct& product) {
#pragma unroll
    for (unsigned strip = 0; strip < kStrips; ++strip) {
      for (unsigned step = 0; step < kSteps; ++step)
        taps_[strip][step] = product.taps[strip][step][threadIdx.x % kLanes];
      finish_[strip] = product.finish[strip][threadIdx.x % kMembers];
    }
  }

  /// Each group of four lanes takes one pooled position at a time.
  __device__ __forceinline__ void run(Activations& activations, unsigned images) const {
    static_assert(First::kPooledArea % kGroups == 0, "a warp's lanes must agree on when to stop");
    for (unsigned i = threadIdx.x / kMembers; i < images * First::kPooledArea; i += kThreads / kMembers) {
      const unsigned image = i / First::kPooledArea;
      const unsigned line = i % First::kPooledArea / First::kPooledSide;
      const unsigned column = i % First::kPooledSide;
      run_at(&activations.pixels[image][2 * line * kLinePairs + column],
             &activations.first[image][line * kLineQuads + column * SecondProduct::kQuadsPerPosition]);
    }
  }

 private:
  static constexpr unsigned kStrips = FirstProduct::kStrips;
  static constexpr unsigned kSteps = FirstProduct::kSteps;
  static constexpr unsigned kLinePairs = kImageSide / 2;

  __device__ __forceinline__ void run_at(const unsigned* corner, Quad* results) const {
    const unsigned member = threadIdx.x % kMembers;
    Left patches[kSteps];
#pragma unroll
    for (unsigned i = 0; i < 4 * kSteps; ++i) {
      const unsigned pair = min(FirstProduct::pair_of(i / 4, i / 2 % 2, member), FirstProduct::kPairs - 1);
      const unsigned line = pair / FirstProduct::kPairsPerLine + i % 2;
      patches[i / 4].pairs[i % 4] = corner[line * kLinePairs + pair % FirstProduct::kPairsPerLine];
    }

    float pooled[kStrips];
#pragma unroll
    for (unsigned strip = 0; strip < kStrips; ++strip) {
      float sums[4] = {};
      for (unsigned step = 0; step < kSteps; ++step)
        multiply_add(sums, patches[step], taps_[strip][step].low);
      for (unsigned step = 0; step < kSteps; ++step)
        multiply_add(sums, patches[step], taps_[strip][step].high);
      pooled[strip] = pool(sums[0], sums[1], sums[2], sums[3], finish_[strip]);
    }

    results[member] = split(pooled);
    const Halves fifth = split(pooled[4], __shfl_xor_sync(~0U, pooled[4], 1));
    if (member % 2 == 0) {
      results[kMembers].high[member / 2] = fifth.high;
      results[kMembers].low[member / 2] = fifth.low;
    }
  }

  Quad taps_[kStrips][kSteps];
  Finish finish_[kStrips];
};

/// One warp's part of an image's second convolution, and what that adds to each logit.
class SecondLayer {
 public:
  __device__ __forceinline__ explicit SecondLayer(unsigned part) : part_{part} {}

  __device__ __forceinline__ void convolve(const SecondProduct::Taps& taps, const Quad* inputs) {
    const Quad* corner = inputs + SecondProduct::first_line_of(part_) * kLineQuads +
                         lane_ / kMembers * SecondProduct::kQuadsPerPosition;
    Factors next = load(taps, corner, 0);
#pragma unroll 4
    for (unsigned step = 1; step <= SecondProduct::kSteps; ++step) {
      // A step ahead, since the taps may come from the L2 cache.
      const Factors now = next;
      if (step < SecondProduct::kSteps) next = load(taps, corner, step);
      add(now);
    }
  }

  __device__ __forceinline__ void weigh(const GpuWeights& weights,
                                        float (&logit_parts)[kClasses][SecondProduct::kParts]) const {
    float logits[kClasses] = {};
#pragma unroll
    for (unsigned band = 0; band < kBands; ++band) {
      const Pooled results = pool_band(weights.second, band);
#pragma unroll
      for (unsigned label = 0; label < kClasses; ++label) {
        const Pooled dense = weights.dense[part_][label][band][lane_];
        for (unsigned i = 0; i < kLines; ++i)
          logits[label] = fmaf(dense.values[i / 2][i % 2], results.values[i / 2][i % 2], logits[label]);
      }
    }
#pragma unroll
    for (float& logit : logits) logit = sum_of_warp(logit);
    for (unsigned label = 0; label < kClasses && lane_ == 0; ++label)
      logit_parts[label][part_] = logits[label];
  }

 private:
  static constexpr unsigned kBands = SecondProduct::kPartBands;
  static constexpr unsigned kLines = SecondProduct::kPartLines;

  struct Factors {
    Left high[kBands];
    Left low[kBands];
    Quad inputs[kLines];
  };

  [[nodiscard]] __device__ __forceinline__ Factors load(const SecondProduct::Taps& taps, const Quad* corner,
                                                        unsigned step) const {
    Factors factors;  // NOLINT(*-member-init): the loops fill it
    for (unsigned band = 0; band < kBands; ++band) {
      const SecondProduct::Band& both = taps.steps[step][SecondProduct::first_band_of(part_) + band];
      factors.high[band] = both.high[lane_];
      factors.low[band] = both.low[lane_];
    }
    const unsigned quad = min(SecondProduct::quad_of(step, lane_ % kMembers), SecondProduct::kQuads - 1);
    const Quad* top =
        corner + quad + quad / SecondProduct::kQuadsPerLine * (kLineQuads - SecondProduct::kQuadsPerLine);
    for (unsigned line = 0; line < kLines; ++line) factors.inputs[line] = top[line * kLineQuads];
    return factors;
  }

  /// The product of the two low halves is too small to matter. Each step's sum starts from zero and is added
  /// outside the tensor core, where it rounds to nearest.
  __device__ __forceinline__ void add(const Factors& factors) {
#pragma unroll
    for (unsigned i = 0; i < kBands * kLines; ++i) {
      const unsigned band = i / kLines;
      const Quad& inputs = factors.inputs[i % kLines];
      float step[4] = {};
      multiply_add(step, factors.low[band], inputs.high);
      multiply_add(step, factors.high[band], inputs.low);
      multiply_add(step, factors.high[band], inputs.high);
      for (unsigned cell = 0; cell < 4; ++cell) sums_[band][i % kLines][cell] += step[cell];
    }
  }

  [[nodiscard]] __device__ __forceinline__ Pooled pool_band(const SecondProduct& product,
                                                            unsigned band) const {
    Pooled results{};
    for (unsigned row = 0; row < 2; ++row) {
      const Finish finish = product.finish[SecondProduct::first_band_of(part_) + band][row][lane_ / kMembers];
      for (unsigned line = 0; line < kLines; line += 2) {
        const float* upper = &sums_[band][line][2 * row];
        const float* lower = &sums_[band][line + 1][2 * row];
        results.values[row][line / 2] = pool(upper[0], upper[1], lower[0], lower[1], finish);
      }
    }
    return results;
  }

  unsigned part_;
  unsigned lane_ = threadIdx.x % kLanes;
  float sums_[kBands][kLines][4] = {};
};

/// Ends a tile's calls. A warp for each works out its softmax.
__device__ __forceinline__ void answer_tile(const margay::Batch& batch, unsigned first, unsigned images,
                                            const GpuWeights& weights, const Activations& activations) {
  for (unsigned image = 0; image < images; ++image) {
    const margay::Call call = batch.call(first + image);
    if (call.request().size() != kPixels) {
      call.fail();
      continue;
    }
    const margay::View<float> reply = call.reply_unzeroed<float>(kClasses);
    // The last warps, which have the least of the next first convolution.
    if (threadIdx.x / kLanes != kWarps - 1 - image) continue;
    const unsigned label = threadIdx.x % kLanes;
    float logit = -INFINITY;
    if (label < kClasses) {
      logit = weights.dense_bias[label];
      for (const float part : activations.logit_parts[image][label]) logit += part;
    }
    const float power = expf(logit - across_warp(logit, [](float a, float b) { return fmaxf(a, b); }));
    const float total = sum_of_warp(power);
    if (label < kClasses) reply[label] = power / total;
  }
}

/// `taps` are those of `weights`, or a copy that the block may still be writing.
__device__ __forceinline__ void serve_on_gpu(const margay::Batch& batch, const GpuWeights& weights,
                                             const SecondProduct::Taps& taps, Activations& activations) {
  WaitingImages waiting;
  waiting.fetch(batch, 0);
  waiting.move_tile_to(activations);
  __syncthreads();
  for (unsigned first = 0; first < batch.size(); first += kTile) {
    const unsigned images = min(kTile, batch.size() - first);
    // Loaded anew, since holding it through the second layer would take all of a multiprocessor's registers.
    FirstLayer{weights.first}.run(activations, images);
    __syncthreads();
    if ((first + kTile) % WaitingImages::kMost == 0) waiting.fetch(batch, first + kTile);
    if (const unsigned image = threadIdx.x / kLanes / SecondProduct::kParts; image < images) {
      SecondLayer second_layer{threadIdx.x / kLanes % SecondProduct::kParts};
      second_layer.convolve(taps, activations.first[image]);
      second_layer.weigh(weights, activations.logit_parts[image]);
    }
    waiting.move_tile_to(activations);
    __syncthreads();
    answer_tile(batch, first, images, weights, activations);
  }
}

#endif

}  // namespace lenet
// NOLINTEND(modernize-avoid-c-arrays)
