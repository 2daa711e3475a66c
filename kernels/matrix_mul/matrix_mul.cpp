#include "matrix_mul.hpp"

#include <array>

namespace matrix_mul {

/// Answers x M for a vector x of 256 int32, wrapping.
class Kernel {
 public:
  explicit Kernel(margay::Setup& setup) : matrix_{setup.read_only(load_matrix(setup))} {
    if (setup.on_gpu()) vectors_ = setup.on_chip<Word>(std::size_t{kTile} * kSide);
    setup.reply_room(kSide * sizeof(Word));
    setup.threads(kSide);
    setup.express(kSide * sizeof(Word));
  }

  MARGAY_FN void serve(margay::Batch& batch) const {
#if MARGAY_ON_GPU
    // At 256 KiB the matrix outgrows any GPU's shared memory. It stays in the L2 cache, and a tile of
    // requests shares each pass over it.
    for (unsigned first = 0; first < batch.size();) {
      const unsigned end = min(first + kTile, batch.size());
      take_vectors(batch, first, end - first);
      for (; first + kTile <= end; first += kTile) multiply_tile<kTile>(batch, first);
      for (; first + 4 <= end; first += 4) multiply_tile<4>(batch, first);
      for (; first < end; ++first) multiply_tile<1>(batch, first);
    }
#else
    std::array<Job, margay::kMaxBatch> jobs;  // NOLINT(*-member-init): only `count` are read
    unsigned count = 0;
    for (const unsigned i : batch.team().share(batch.size())) {
      const margay::Call call = batch[i];
      if (well_formed(call)) {
        jobs[count++] = {call.request<Word>().data(), call.reply_unzeroed<Word>(kSide).data()};
      } else {
        call.fail();
      }
    }
    multiply_on_cpu(matrix_.data(), jobs.data(), count);
#endif
  }

 private:
  static constexpr unsigned kTile = 16;

  static std::vector<Word> load_matrix(margay::Setup& setup) {
    std::vector<std::int32_t> by_rows(std::size_t{kSide} * kSide);
    if (setup.has_arg("weights")) {
      by_rows = setup.tensors(setup.arg<std::filesystem::path>("weights")).integers("matrix", {kSide, kSide});
    } else {
      for (unsigned i = 0; i < kSide; ++i) by_rows[i * kSide + i] = 1;
    }
    std::vector<Word> panels(by_rows.size());
    for (unsigned i = 0; i < by_rows.size(); ++i)
      panels[place_of(i / kSide, i % kSide)] = static_cast<Word>(by_rows[i]);
    return panels;
  }

#ifdef __CUDACC__
  /// Loads all before it stores any, since each load may be a round trip over PCIe.
  __device__ void take_vectors(margay::Batch& batch, unsigned first, unsigned count) const {
    const margay::Team team = batch.team();
    Word words[kTile] = {};
#pragma unroll
    for (unsigned k = 0; k < kTile; ++k) {
      if (k == count) break;
      const margay::Call call = batch[first + k];
      if (well_formed(call)) words[k] = call.request<Word>()[team.lane()];
    }
    team.sync();  // The last tile has been used.
#pragma unroll
    for (unsigned k = 0; k < kTile; ++k) batch.own(vectors_)[k * kSide + team.lane()] = words[k];
    team.sync();
  }

  /// A thread a column.
  template <unsigned kCalls>
  __device__ void multiply_tile(margay::Batch& batch, unsigned first) const {
    const unsigned column = batch.team().lane();
    const Word* vectors = &batch.own(vectors_)[first % kTile * kSide];
    Word sums[kCalls] = {};

#pragma unroll 4
    for (unsigned row = 0; row < kSide; row += 4) {
      const Word* weights = &matrix_[place_of(row, column)];
      const uint4 m{__ldg(weights), __ldg(weights + kPanel), __ldg(weights + 2 * kPanel),
                    __ldg(weights + 3 * kPanel)};
#pragma unroll
      for (unsigned k = 0; k < kCalls; ++k) {
        const uint4 x = *reinterpret_cast<const uint4*>(&vectors[k * kSide + row]);
        sums[k] += x.x * m.x + x.y * m.y + x.z * m.z + x.w * m.w;
      }
    }

#pragma unroll
    for (unsigned k = 0; k < kCalls; ++k) {
      const margay::Call call = batch.call(first + k);
      if (well_formed(call)) {
        call.reply_unzeroed<Word>(kSide)[column] = sums[k];
      } else {
        call.fail();
      }
    }
  }
#endif

  margay::View<const Word> matrix_;
  margay::OnChip<Word> vectors_;
};

}  // namespace matrix_mul

MARGAY_KERNEL(matrix_mul, matrix_mul::Kernel)
