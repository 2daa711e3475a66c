
#include <algorithm>
#include <atomic>
#include <cstring>
#include <deque>
#include <thread>

#include "base/cpus.hpp"
#include "base/idler.hpp"
#include "device/cpu/crash_watch.hpp"
#include "device/cpu/thread_plan.hpp"
#include "device/device.hpp"

namespace margay::host {
namespace {

/// What the largest GPUs give a thread block, so that a kernel that suits one suits the CPU too.
constexpr std::uint64_t kOnChipBytes = std::uint64_t{256} << 10U;
/// While no DPU holds a worker, only an order can come, and no request waits for that.
constexpr Duration kParkedNap = std::chrono::milliseconds{20};

class CpuDevice final : public Device {
 public:
  CpuDevice(std::optional<unsigned> most_threads, Idle idle, std::optional<std::uint64_t> gpu_on_chip_limit)
      : most_threads_{most_threads}, idle_{idle}, gpu_on_chip_limit_{gpu_on_chip_limit} {}

  [[nodiscard]] bool on_gpu() const override { return gpu_on_chip_limit_.has_value(); }
  [[nodiscard]] std::uint64_t on_chip_limit() const override {
    return gpu_on_chip_limit_.value_or(kOnChipBytes);
  }

  std::byte* allocate(const void* initial, std::size_t bytes) override {
    if (bytes == 0) return nullptr;
    std::byte* memory = mappings_.emplace_back(Mapping::anonymous(bytes)).data();
    if (initial != nullptr) std::memcpy(memory, initial, bytes);
    return memory;
  }
  Region make_host_region(std::size_t bytes) override { return map_host_region(bytes, mappings_); }
  Region make_rdma_region(std::size_t bytes) override { return make_host_region(bytes); }

  LoadedKernel& load(ResidentKernel resident) override {
    Kernel& kernel = kernels_.emplace_back(std::move(resident), crash_);
    for (const detail::WorkerSpec& spec : kernel.resident.specs) {
      Worker& worker = workers_.emplace_back();
      worker.kernel = &kernel;
      worker.on_chip = allocate(nullptr, spec.on_chip_bytes);
      worker.state.spec = spec;
    }
    return kernel;
  }

  void launch() override {
    std::vector<std::size_t> counts;
    for (Kernel& kernel : kernels_) kernel.running = counts.emplace_back(kernel.resident.specs.size());
    running_ = workers_.size();
    for (const ThreadPlan& plan :
         plan_threads(counts, most_threads_.value_or(default_threads(usable_cpus(), counts.size(), idle_)))) {
      threads_.emplace_back([this, plan] { run(plan); });
    }
  }

 private:
  struct Kernel final : LoadedKernel {
    Kernel(ResidentKernel loaded, const Crash& any_crash) : resident{std::move(loaded)}, crash{any_crash} {}

    std::optional<Fault> fault() override {
      if (crash.service != &resident.service) return std::nullopt;
      return Fault{resident.service, std::string{"crashed: "} + strsignal(crash.signal), "gdb"};
    }

    /// Any kernel's crash ends the wait, since the thread that it stopped may be this one's too.
    bool join(Time deadline) override {
      while (running > 0 && crash.service == nullptr && Clock::now() < deadline)
        std::this_thread::sleep_for(std::chrono::milliseconds{1});
      return running == 0;
    }

    ResidentKernel resident;
    const Crash& crash;
    std::atomic<std::size_t> running = 0;
  };

  struct alignas(128) Worker {
    /// By the thread that is running it, and for good once it has exited.
    std::atomic<bool> claimed = false;
    Kernel* kernel = nullptr;
    std::byte* on_chip = nullptr;
    detail::WorkerState state{};
  };

  /// A thread mostly visits its own workers, whose memory is in its cache. Now and then it visits more, so
  /// that a long request does not stall the workers that share its thread.
  void run(const ThreadPlan& plan) {
    constexpr unsigned kRoundsPerFullRound = 8;
    Idler idler{idle_};
    CrashWatch watch{crash_};
    for (unsigned round = 0; running_.load(std::memory_order_relaxed) > 0; ++round) {
      bool worked = false;
      for (const std::size_t i : round % kRoundsPerFullRound == 0 ? plan.reach : plan.own) {
        watch.now_running(workers_[i].kernel->resident.service);
        worked |= visit(workers_[i]);
      }
      if (!worked && lent_.load(std::memory_order_relaxed) == 0) std::this_thread::sleep_for(kParkedNap);
      idler.after_turn(worked);
    }
  }

  bool visit(Worker& worker) {
    if (worker.claimed.load(std::memory_order_relaxed) ||
        worker.claimed.exchange(true, std::memory_order_acquire)) {
      return false;
    }
    const detail::Lane lane;
    const bool was_lent = worker.state.published != nullptr;
    const ResidentKernel& kernel = worker.kernel->resident;
    const detail::Turn turn = kernel.table->cpu_turn(kernel.instance, &worker.state, worker.on_chip, &lane);
    if (const bool lent = worker.state.published != nullptr; lent != was_lent) lent_ += lent ? 1 : -1;
    if (turn == detail::Turn::kExited) {
      --running_;
      --worker.kernel->running;
    } else {
      worker.claimed.store(false, std::memory_order_release);
    }
    return turn != detail::Turn::kIdle;
  }

  std::optional<unsigned> most_threads_;
  Idle idle_;
  std::optional<std::uint64_t> gpu_on_chip_limit_;
  std::vector<Mapping> mappings_;
  std::deque<Kernel> kernels_;
  std::deque<Worker> workers_;
  std::atomic<std::size_t> running_ = 0;
  std::atomic<int> lent_ = 0;
  Crash crash_;
  std::vector<std::jthread> threads_;
};

}  // namespace

std::unique_ptr<Device> open_cpu_device(const config::Host& host, Idle idle,
                                        std::optional<std::uint64_t> gpu_on_chip_limit) {
  return std::make_unique<CpuDevice>(host.threads, idle, gpu_on_chip_limit);
}

}  // namespace margay::host
