#include <array>

#include "plan.hpp"
#include "steps_gpu.cuh"

namespace margay::plan {

/// Walks a plan, for as many requests at once as it has arenas.
class Kernel {
 public:
  Kernel(Setup& setup, const Plan& plan, unsigned most_calls)
      : extents_{plan.extents},
        tables_{setup.read_only(plan.tables)},
        weights_{setup.read_only(plan.weights)} {
    setup.reply_room(extents_.reply_floats * sizeof(float));
    setup.threads(kThreads);
    setup.express();
    if (setup.on_gpu()) take_shared_memory(setup, std::min(most_calls, kMostOnGpu));
    if (tile_ > 0) return;
    const bool heavy = weights_.size() * sizeof(float) > kCachedBytes;
    tile_ = std::max(arenas_in(kCachedBytes, heavy ? kMaxBatch : kUsualOnCpu), 1U);
    far_arenas_ = setup.per_worker<float>(std::size_t{tile_} * extents_.arena_floats);
  }

  MARGAY_FN void serve(Batch& batch) const {
    const View<float> near = batch.own(near_arenas_);
    Frame frame{nearest(batch, tables_, near_tables_), nearest(batch, weights_, near_weights_),
                near.empty() ? batch.own(far_arenas_).data() : near.data(), extents_.arena_floats, 0};
#if MARGAY_ON_GPU
    const Team team = batch.team();
    for (unsigned first = 0; first < batch.size(); first += tile_) {
      frame.samples = min(batch.size() - first, tile_);
      take_requests(batch, first, frame);
      team.sync();
      for (unsigned i = 0; i < extents_.steps; ++i) {
        gpu::run(team, reinterpret_cast<const Step*>(frame.tables)[i], frame);
        team.sync();
      }
      give_replies(batch, first, frame);
      team.sync();
    }
    if (team.leads()) batch.own(loaded_)[0] = true;
#else
    std::array<Job, kMaxBatch> jobs;  // NOLINT(*-member-init): only `count` are read
    unsigned count = 0;
    for (unsigned i = 0; i < batch.size() && batch.team().leads(); ++i) {
      if (const Call call = batch[i]; well_formed(call)) {
        jobs[count++] = {call.request<std::byte>().data(),
                         call.reply_unzeroed<std::byte>(extents_.reply_floats * sizeof(float)).data()};
      } else {
        call.fail();
      }
    }
    for (unsigned first = 0; first < count; first += tile_) {
      frame.samples = std::min(count - first, tile_);
      walk_on_cpu(extents_, frame, &jobs[first]);
    }
#endif
  }

 private:
  static constexpr unsigned kThreads = 256;
  static constexpr unsigned kMostOnGpu = 32;
  /// So few stay in the first cache. Weights that outgrow the second are worth more requests for each pass.
  static constexpr unsigned kUsualOnCpu = 48;
  static constexpr std::size_t kCachedBytes = std::size_t{384} << 10U;

  [[nodiscard]] unsigned arenas_in(std::size_t bytes, unsigned most) const {
    return static_cast<unsigned>(std::min<std::size_t>(bytes / sizeof(float) / extents_.arena_floats, most));
  }

  /// Arenas come first, since they are both written and read.
  void take_shared_memory(Setup& setup, unsigned most_arenas) {
    loaded_ = setup.on_chip<bool>(1);
    tile_ = arenas_in(setup.on_chip_room(), most_arenas);
    near_arenas_ = setup.on_chip<float>(std::size_t{tile_} * extents_.arena_floats);
    if (tables_.size() * sizeof(std::uint32_t) <= setup.on_chip_room())
      near_tables_ = setup.on_chip<std::uint32_t>(tables_.size());
    if (weights_.size() * sizeof(float) <= setup.on_chip_room())
      near_weights_ = setup.on_chip<float>(weights_.size());
  }

  /// The copy in shared memory, if there is room for one. A worker's first batch fills it.
  template <class T>
  [[nodiscard]] MARGAY_FN const T* nearest(const Batch& batch, View<const T> far, OnChip<T> room) const {
    const View<T> near = batch.own(room);
    if (near.empty()) return far.data();
    if (!batch.own(loaded_)[0]) batch.team().copy(near, far);
    return near.data();
  }

  [[nodiscard]] MARGAY_FN bool well_formed(const Call& call) const {
    return call.request().size() == extents_.request_bytes;
  }

#if MARGAY_ON_GPU
  /// A request of the wrong size counts as zeros, whose reply nobody gets.
  MARGAY_FN void take_requests(const Batch& batch, unsigned first, const Frame& frame) const {
    // Side by side and several a lane, since each load may cross PCIe. A ring pads a body to whole chunks.
    constexpr unsigned kInFlight = 4;
    const unsigned chunks = ring::aligned(extents_.request_bytes) / ring::kAlignment;
    const unsigned all = frame.samples * chunks;
    for (unsigned start = batch.team().lane(); start < all; start += kInFlight * kThreads) {
      detail::Chunk held[kInFlight] = {};  // NOLINT(modernize-avoid-c-arrays): for device code
#pragma unroll
      for (unsigned k = 0; k < kInFlight; ++k) {
        const unsigned i = start + k * kThreads;
        if (i >= all) break;
        const Call call = batch[first + i / chunks];
        if (well_formed(call))
          held[k] = reinterpret_cast<const detail::Chunk*>(call.request().data())[i % chunks];
      }
#pragma unroll
      for (unsigned k = 0; k < kInFlight; ++k) {
        const unsigned i = start + k * kThreads;
        if (i >= all) break;
        reinterpret_cast<detail::Chunk*>(frame.arenas + i / chunks * frame.arena_floats)[i % chunks] =
            held[k];
      }
    }
  }

  MARGAY_FN void give_replies(const Batch& batch, unsigned first, const Frame& frame) const {
    batch.each([&](Team team, Call call) {
      const unsigned sample = call.index() - first;
      if (sample >= frame.samples) return;
      if (!well_formed(call)) return call.fail();
      team.copy(call.reply_unzeroed<float>(extents_.reply_floats),
                {frame.arenas + sample * frame.arena_floats + extents_.reply_at, extents_.reply_floats});
    });
  }
#endif

  Extents extents_;
  View<const std::uint32_t> tables_;
  View<const float> weights_;
  unsigned tile_ = 0;
  PerWorker<float> far_arenas_;
  OnChip<bool> loaded_;
  OnChip<float> near_arenas_;
  OnChip<std::uint32_t> near_tables_;
  OnChip<float> near_weights_;
};

}  // namespace margay::plan

namespace margay::detail {

template <>
void* create<plan::Kernel>(const HostTable* host, Needs* needs) {
  try {
    Setup setup{*host, *needs};
    const auto& given = *static_cast<const plan::HostTableWithPlan*>(host);
    return new plan::Kernel{setup, *given.plan, given.most_calls};
  } catch (const std::exception& error) {
    host->refuse(host->host, error.what());
    return nullptr;
  }
}

}  // namespace margay::detail

MARGAY_KERNEL(plan, margay::plan::Kernel)
