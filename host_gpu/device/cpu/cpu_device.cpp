
#include <algorithm>
#include <atomic>
#include <cstring>
#include <deque>
#include <list>
#include <thread>

#include "base/cpus.hpp"
#include "base/idler.hpp"
#include "device/cpu/crash_watch.hpp"
#include "device/cpu/thread_plan.hpp"
#include "device/device.hpp"
#include "ring/bell.hpp"

namespace margay::host {
namespace {

/// What the largest GPUs give a thread block, so that a kernel that suits one suits the CPU too.
constexpr std::uint64_t kOnChipBytes = std::uint64_t{256} << 10U;
/// While no DPU holds a worker, only an order can come, and no request waits for that.
constexpr Duration kParkedNap = std::chrono::milliseconds{20};
/// But one does while a DPU pauses, which is soon after the launch or after the last loan.
constexpr Duration kExpectLoanFor = std::chrono::seconds{2};
/// A thread that has been in one batch for so long no longer counts against `threads`.
constexpr Duration kStandInAfter = std::chrono::milliseconds{40};
constexpr Duration kTendInterval = std::chrono::milliseconds{10};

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
    Kernel& kernel = kernels_.emplace_back(std::move(resident), threads_);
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
    for (ThreadPlan& plan :
         plan_threads(counts, most_threads_.value_or(default_threads(usable_cpus(), counts.size(), idle_)))) {
      start_thread(std::move(plan), nullptr);
    }
    services_share_threads_ = threads_.size() < kernels_.size();
  }

  Time tend(Time now) override {
    if (!services_share_threads_) return Time::max();
    threads_.remove_if([](const Thread& thread) { return thread.ended && !thread.stand_in; });
    for (Thread& thread : threads_) {
      const std::uint64_t visits = thread.visits;
      if (std::exchange(thread.seen_visits, visits) != visits || thread.ended) {
        thread.seen_at = now;
        if (thread.stand_in) std::exchange(thread.stand_in, nullptr)->store(false);
      } else if (!thread.stand_in &&
                 (thread.crash.service != nullptr || now - thread.seen_at > kStandInAfter)) {
        stand_in_for(thread);
      }
    }
    return now + kTendInterval;
  }

 private:
  struct Kernel;
  using Wanted = std::shared_ptr<std::atomic<bool>>;

  struct alignas(128) Thread {
    ThreadPlan plan;
    Crash crash;
    std::atomic<std::uint64_t> visits = 0;
    std::atomic<const Kernel*> visiting = nullptr;
    std::atomic<bool> ended = false;
    // Only `tend` uses these three.
    std::uint64_t seen_visits = 0;
    Time seen_at = Clock::now();
    Wanted stand_in;
    std::jthread thread;
  };

  struct Kernel final : LoadedKernel {
    Kernel(ResidentKernel loaded, const std::list<Thread>& all) : resident{std::move(loaded)}, threads{all} {}

    std::optional<Fault> fault() override {
      for (const Thread& thread : threads) {
        if (thread.crash.service != &resident.service) continue;
        CrashWatch::note_reported();
        return Fault{resident.service, std::string{"crashed: "} + strsignal(thread.crash.signal), "gdb"};
      }
      return std::nullopt;
    }

    /// Any kernel's crash ends the wait, since the thread that it stopped may be this one's too.
    bool join(Time deadline) override {
      const auto sound = [](const Thread& thread) { return thread.crash.service == nullptr; };
      while (running > 0 && std::ranges::all_of(threads, sound) && Clock::now() < deadline)
        std::this_thread::sleep_for(std::chrono::milliseconds{1});
      return running == 0;
    }

    ResidentKernel resident;
    const std::list<Thread>& threads;
    std::atomic<std::size_t> running = 0;
  };

  struct alignas(128) Worker {
    /// By the thread that is running it, and for good once it has exited.
    std::atomic<bool> claimed = false;
    Kernel* kernel = nullptr;
    std::byte* on_chip = nullptr;
    detail::WorkerState state{};
  };

  /// A stand-in runs only while it is wanted.
  void start_thread(ThreadPlan plan, const Wanted& wanted) {
    Thread& thread = threads_.emplace_back();
    thread.plan = std::move(plan);
    thread.thread = std::jthread{[this, &thread, wanted] {
      run(thread, wanted.get());
      thread.ended = true;
    }};
  }

  void stand_in_for(Thread& held_up) {
    std::vector<std::size_t> others = held_up.plan.reach;
    std::erase_if(others, [&](std::size_t i) { return workers_[i].kernel == held_up.visiting; });
    if (others.empty()) return;
    held_up.stand_in = std::make_shared<std::atomic<bool>>(true);
    start_thread({others, others}, held_up.stand_in);
  }

  /// A thread mostly visits its own workers, whose memory is in its cache. Now and then it visits more, so
  /// that a long request does not stall the workers that share its thread.
  void run(Thread& self, const std::atomic<bool>* wanted) {
    constexpr unsigned kRoundsPerFullRound = 8;
    Idler idler{idle_};
    CrashWatch watch{self.crash};
    std::uint64_t visits = 0;
    Time parked_since = Time::max();
    for (unsigned round = 0; running_.load(std::memory_order_relaxed) > 0 && (wanted == nullptr || *wanted);
         ++round) {
      bool worked = false;
      for (const std::size_t i : round % kRoundsPerFullRound == 0 ? self.plan.reach : self.plan.own) {
        watch.now_running(workers_[i].kernel->resident.service);
        self.visiting.store(workers_[i].kernel, std::memory_order_relaxed);
        self.visits.store(++visits, std::memory_order_relaxed);
        worked |= visit(workers_[i]);
      }
      if (worked || lent_.load(std::memory_order_relaxed) > 0) {
        parked_since = Time::max();
      } else {
        parked_since = std::min(parked_since, Clock::now());
        std::this_thread::sleep_for(Clock::now() - parked_since < kExpectLoanFor ? Idler::kLongestNap / 2
                                                                                 : kParkedNap);
      }
      idler.after_turn(worked, [&](Duration longest) { nap(self, longest); });
    }
  }

  void nap(const Thread& self, Duration longest) {
    ring::Nap nap;
    for (const std::size_t i : self.plan.own) {
      Worker& worker = workers_[i];
      if (!claim(worker)) continue;
      if (worker.state.published != nullptr) nap.end_for(worker.state.spec.mailbox->bell, worker.state.done);
      worker.claimed.store(false, std::memory_order_release);
    }
    nap.take(longest);
  }

  static bool claim(Worker& worker) {
    return !worker.claimed.load(std::memory_order_relaxed) &&
           !worker.claimed.exchange(true, std::memory_order_acquire);
  }

  bool visit(Worker& worker) {
    if (!claim(worker)) return false;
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
  bool services_share_threads_ = false;
  std::list<Thread> threads_;
};

}  // namespace

std::unique_ptr<Device> open_cpu_device(const config::Host& host, Idle idle,
                                        std::optional<std::uint64_t> gpu_on_chip_limit) {
  return std::make_unique<CpuDevice>(host.threads, idle, gpu_on_chip_limit);
}

}  // namespace margay::host
