#pragma once

#include <deque>
#include <list>

#include "base/errors.hpp"
#include "device/device.hpp"
#include "fibers/grid.hpp"

namespace margay::testing {

/// A GPU for one kernel that was built for fibers. Its workers move only while the test calls `step`. With no
/// shared memory it is a CPU, whose workers a test can give just the batches that it wants.
class FiberDevice final : public host::Device, host::LoadedKernel {
 public:
  FiberDevice(unsigned seed, std::size_t shared_bytes) : shared_bytes_{shared_bytes}, grid_{seed} {}

  /// False once every worker has exited.
  bool step() {
    if (on_gpu()) return grid_.step();
    const detail::Lane lane;
    cpu_workers_.remove_if([&](detail::WorkerState& state) {
      return kernel_.table->cpu_turn(kernel_.instance, &state, nullptr, &lane) == detail::Turn::kExited;
    });
    return !cpu_workers_.empty();
  }

  fibers::Grid& grid() { return grid_; }

  [[nodiscard]] bool on_gpu() const override { return shared_bytes_ > 0; }
  [[nodiscard]] std::uint64_t on_chip_limit() const override {
    return on_gpu() ? shared_bytes_ - sizeof(detail::WorkerState) : 0;
  }

  /// Exactly as long as asked, so that AddressSanitizer sees an access past the end.
  std::byte* allocate(const void* initial, std::size_t bytes) override {
    if (bytes == 0) return nullptr;
    std::byte* memory = memory_.emplace_back(static_cast<std::byte*>(::operator new(bytes, kAligned))).get();
    std::memset(memory, 0, bytes);
    if (initial != nullptr) std::memcpy(memory, initial, bytes);
    return memory;
  }
  host::Region make_host_region(std::size_t bytes) override {
    host::Region region;
    region.for_workers = region.for_host = allocate(nullptr, bytes);
    region.bytes = bytes;
    return region;
  }
  host::Region make_rdma_region(std::size_t bytes) override { return make_host_region(bytes); }

  host::LoadedKernel& load(host::ResidentKernel kernel) override {
    kernel_ = std::move(kernel);
    return *this;
  }
  void launch() override {
    if (!on_gpu()) {
      for (const detail::WorkerSpec& spec : kernel_.specs) cpu_workers_.emplace_back().spec = spec;
      return;
    }
    const detail::Grid grid{.specs = kernel_.specs.data(),
                            .workers = static_cast<unsigned>(kernel_.specs.size()),
                            .threads = kernel_.threads,
                            .on_chip_bytes = kernel_.specs.front().on_chip_bytes,
                            .shares_gpu = false,
                            .stream = &grid_};
    if (const char* error = kernel_.table->gpu_launch(kernel_.instance, &grid)) throw Error{"{}", error};
  }

 private:
  static constexpr std::align_val_t kAligned{256};  // As cudaMalloc aligns.

  struct Free {
    void operator()(std::byte* memory) const { ::operator delete(memory, kAligned); }
  };

  // `step` throws a fault, and tells of the exit.
  std::optional<host::Fault> fault() override { return std::nullopt; }
  bool join(Time) override { return !step(); }

  std::size_t shared_bytes_;
  std::deque<std::unique_ptr<std::byte, Free>> memory_;
  host::ResidentKernel kernel_{};
  std::list<detail::WorkerState> cpu_workers_;
  fibers::Grid grid_;
};

}  // namespace margay::testing
