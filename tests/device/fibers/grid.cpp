#include "grid.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <deque>
#include <random>
#include <utility>
#include <vector>

#include "fiber.hpp"
#include "shared_memory.hpp"

namespace fibers {

constexpr std::uint64_t kNanosecondsPerStep = 50;

/// Return addresses, innermost first. They tell one barrier from another, although every barrier of the
/// kernel header is the same line of Team::sync. An optimiser may copy a call, so device code is built at
/// -O0.
using Calls = std::vector<const void*>;

struct Warp;

struct Thread {
  Thread(Place its_place, Warp& its_warp, const std::function<void()>& kernel)
      : place{its_place}, warp{its_warp}, fiber{[this, &kernel] {
          first_frame = __builtin_frame_address(0);
          kernel();
        }} {}

  Place place;
  Warp& warp;
  const void* first_frame = nullptr;
  Calls waits_at;
  unsigned shuffles = 0;
  Crossings crossings;
  Fiber fiber;
};

struct Barrier {
  std::vector<Thread*> waiting;
};

struct Block;

/// The two matrices of a tensor core's product, each by rows.
struct Factors {
  std::array<std::array<float, 16>, 16> a;
  std::array<std::array<float, 8>, 16> b;
};

struct Warp {
  explicit Warp(Block& its_block) : block{its_block} {}

  Block& block;
  std::vector<Thread*> ready;
  Barrier barrier;
  /// Two sets in turn, since a lane may reach its next shuffle before another has left the last.
  std::array<std::array<std::uint64_t, kWarpThreads>, 2> offered{};
  std::array<Factors, 2> factors{};
};

struct Block {
  explicit Block(const Launch& launch) : shared{launch.dynamic_shared, launch.dynamic_shared_bytes} {}

  SharedMemory shared;
  Barrier barrier;
  std::deque<Warp> warps;
  std::deque<Thread> threads;
  unsigned ready = 0;
  unsigned returned = 0;
};

/// A thread's place, with the command that turns its calls into lines of source.
static std::string describe(const Thread& thread) {
  const std::string name =
      fmt::format("\n  block {}, thread {}", thread.place.block.x, thread.place.thread.x);
  if (thread.fiber.finished()) return name + " has returned";
  std::string library;
  std::string offsets;
  for (const void* call : thread.waits_at) {
    Dl_info found{};
    Dl_info own{};
    dladdr(call, &found);
    dladdr(reinterpret_cast<const void*>(&sync_block), &own);
    if (found.dli_fbase == own.dli_fbase) continue;
    library = found.dli_fname;
    offsets +=
        fmt::format(" {:#x}", static_cast<const char*>(call) - static_cast<char*>(found.dli_fbase) - 1);
  }
  return fmt::format("{} waits at: addr2line -Cfpe {}{}", name, library, offsets);
}

struct Grid::State {
  explicit State(unsigned seed) : random{seed} {}

  std::size_t below(std::size_t bound) { return random() % bound; }

  /// A warp keeps its turn for a random while, so that it can run far ahead of the others.
  Thread* pick() {
    if (steps_left == 0 || turn->ready.empty()) {
      turn = pick_warp();
      if (turn == nullptr) return nullptr;
      steps_left = std::size_t{1} << below(9);
    }
    --steps_left;
    --turn->block.ready;
    std::swap(turn->ready[below(turn->ready.size())], turn->ready.back());
    Thread* thread = turn->ready.back();
    turn->ready.pop_back();
    return thread;
  }

  Warp* pick_warp() {
    // A change of block copies its shared memory, so it is the rarer change.
    const bool stay = turn != nullptr && turn->block.ready > 0 && below(16) != 0;
    choices.clear();
    for (Block& block : blocks) {
      for (Warp& warp : block.warps) {
        if (!warp.ready.empty() && (!stay || &block == &turn->block)) choices.push_back(&warp);
      }
    }
    return choices.empty() ? nullptr : choices[below(choices.size())];
  }

  static void wake(Thread& thread) {
    thread.warp.ready.push_back(&thread);
    ++thread.warp.block.ready;
  }

  [[noreturn]] void fail(std::string cause) {
    fault = std::move(cause);
    while (true) running->fiber.suspend();
  }

  void wait(Barrier& barrier, unsigned threads) {
    Thread& self = *running;
    self.waits_at.clear();
    // On x86-64 and on Arm, a frame starts with its caller's frame and its return address.
    for (auto* frame = static_cast<void**>(__builtin_frame_address(0)); frame != self.first_frame;
         frame = static_cast<void**>(frame[0])) {
      self.waits_at.push_back(frame[1]);
    }
    self.crossings.wait_for_reads();
    barrier.waiting.push_back(&self);
    if (const Thread& first = *barrier.waiting.front(); first.waits_at != self.waits_at)
      fail("threads wait at different barriers:" + describe(first) + describe(self));
    if (barrier.waiting.size() == threads) {
      for (const Thread* thread : barrier.waiting) self.crossings.follow(thread->crossings);
      for (Thread* thread : barrier.waiting) {
        thread->crossings.follow(self.crossings);
        wake(*thread);
      }
      barrier.waiting.clear();
    }
    self.fiber.suspend();
  }

  /// For a block none of whose threads can run.
  void require_all_returned(const Block& block) {
    if (block.returned == block.threads.size()) return;
    fault = "not every thread reaches a barrier:";
    const Calls* last = nullptr;
    for (const Thread& thread : block.threads) {
      if (last == nullptr || *last != thread.waits_at) fault += describe(thread);
      last = &thread.waits_at;
    }
  }

  std::minstd_rand random;
  Launch launch;
  std::deque<Block> blocks;
  std::vector<Warp*> choices;
  Warp* turn = nullptr;
  std::size_t steps_left = 0;
  std::uint64_t steps = 0;
  Thread* running = nullptr;
  std::string fault;
  Bus* bus = nullptr;
};

static Grid::State* current = nullptr;
static Thread* counted = nullptr;  ///< The running thread, if crossings are counted.

Grid::Grid(unsigned seed) : state_{std::make_unique<State>(seed + 1)} {}
Grid::~Grid() = default;

void Grid::launch(Launch launch) {
  if (launch.threads % kWarpThreads != 0) throw std::logic_error{"a block must consist of whole warps"};
  const Launch& kept = state_->launch = std::move(launch);
  for (unsigned index = 0; index < kept.blocks; ++index) {
    Block& block = state_->blocks.emplace_back(kept);
    for (unsigned thread = 0; thread < kept.threads; ++thread) {
      if (thread % kWarpThreads == 0) block.warps.emplace_back(block);
      const Place place{{thread}, {index}, {kept.threads}, {kept.blocks}};
      State::wake(block.threads.emplace_back(place, block.warps.back(), kept.kernel));
    }
  }
}

bool Grid::step() {
  State& state = *(current = state_.get());
  if (state.fault.empty()) {
    state.running = state.pick();
    if (state.running == nullptr) return false;
    Block& block = state.running->warp.block;
    block.shared.bring_in();
    ++state.steps;
    counted = state.bus != nullptr ? state.running : nullptr;
    state.running->fiber.resume();
    counted = nullptr;
    if (state.running->fiber.finished()) {
      state.running->waits_at.clear();
      ++block.returned;
      if (block.returned == block.threads.size() && block.shared.overrun())
        state.fault = "a block wrote past its dynamic shared memory";
    }
    if (block.ready == 0 && state.fault.empty()) state.require_all_returned(block);
  }
  if (!state.fault.empty()) throw DeviceFault{state.fault};
  return true;
}

void Grid::count_crossings(Bus& bus) {
  state_->bus = &bus;
  bus.before_last_store = {};
  for (Block& block : state_->blocks) {
    for (Thread& thread : block.threads) thread.crossings = {};
  }
}

bool Grid::is_reading() const {
  return std::ranges::any_of(state_->blocks, [](const Block& block) {
    return std::ranges::any_of(block.threads, [](const Thread& thread) {
      return thread.crossings.reads_once_back > thread.crossings.reads;
    });
  });
}

static bool lies_in(std::span<const std::byte> memory, const void* address) {
  return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(memory.data()) <
         memory.size();
}

void note_load(const void* address) {
  if (counted != nullptr &&
      (lies_in(current->bus->rings, address) || lies_in(current->bus->mailboxes, address)))
    counted->crossings.begin_read();
}

void note_store(const void* address) {
  if (counted == nullptr) return;
  const std::span stack{static_cast<const std::byte*>(__builtin_frame_address(0)),
                        static_cast<const std::byte*>(counted->first_frame)};
  if (lies_in(stack, address)) return;
  counted->crossings.wait_for_reads();
  if (lies_in(current->bus->rings, address)) current->bus->before_last_store.follow(counted->crossings);
}

void note_acquire() {
  if (counted != nullptr) counted->crossings.wait_for_reads();
}

void note_fence() {
  note_acquire();
  if (counted != nullptr) ++counted->crossings.fences;
}

const Place& place() { return current->running->place; }

void pause() {
  Grid::State::wake(*current->running);
  current->running->fiber.suspend();
}

void sync_block() { current->wait(current->running->warp.block.barrier, current->launch.threads); }

void sync_warp(unsigned mask) {
  if (mask != ~0U) current->fail("the fibers support only masks that name the whole warp");
  current->wait(current->running->warp.barrier, kWarpThreads);
}

/// Syncs the warp, and returns what each of its lanes gave.
static const std::array<std::uint64_t, kWarpThreads>& offer(unsigned mask, std::uint64_t value) {
  Thread& self = *current->running;
  auto& offered = self.warp.offered[self.shuffles++ % 2];
  offered[self.place.thread.x % kWarpThreads] = value;
  sync_warp(mask);
  return offered;
}

std::uint64_t shuffle(unsigned mask, std::uint64_t value, unsigned from) {
  return offer(mask, value)[from % kWarpThreads];
}

unsigned ballot(unsigned mask, bool vote) {
  const auto& votes = offer(mask, vote ? 1 : 0);
  unsigned bits = 0;
  for (unsigned lane = 0; lane < kWarpThreads; ++lane) bits |= static_cast<unsigned>(votes[lane]) << lane;
  return bits;
}

/// One lane's side of a tensor core's product.
struct Product {
  /// Once the lane has put in its factors.
  void add_to(float* sums, unsigned depth) const {
    sync_warp(~0U);
    for (unsigned i = 0; i < 4; ++i) {
      double sum = sums[i];
      for (unsigned k = 0; k < depth; ++k)
        sum += double{factors.a[group + i / 2 * 8][k]} * factors.b[k][2 * member + i % 2];
      sums[i] = static_cast<float>(sum);
      if (std::isfinite(sums[i]) && std::abs(sums[i]) > std::abs(sum))
        sums[i] = std::nextafter(sums[i], 0.0F);
    }
  }

  Thread& self = *current->running;
  Factors& factors = self.warp.factors[self.shuffles++ % 2];
  unsigned group = self.place.thread.x % kWarpThreads / 4;
  unsigned member = self.place.thread.x % 4;
};

void mma_m16n8k8_tf32(float* sums, const unsigned* a, const unsigned* b) {
  const Product lane;
  const auto tf32 = [](unsigned bits) { return std::bit_cast<float>(bits & 0xFFFFE000U); };
  for (unsigned i = 0; i < 4; ++i)
    lane.factors.a[lane.group + i % 2 * 8][lane.member + i / 2 * 4] = tf32(a[i]);
  for (unsigned i = 0; i < 2; ++i) lane.factors.b[lane.member + i * 4][lane.group] = tf32(b[i]);
  lane.add_to(sums, 8);
}

/// The PTX ISA's "Matrix Fragments for mma.m16n8k16 with floating point type". Those of m16n8k8 are their
/// first half.
static void mma_f16(float* sums, const unsigned* a, const unsigned* b, unsigned depth) {
  const Product lane;
  const auto half = [](const unsigned* words, unsigned i) {
    return from_half(static_cast<std::uint16_t>(words[i / 2] >> i % 2 * 16));
  };
  for (unsigned i = 0; i < depth / 2; ++i)
    lane.factors.a[lane.group + i / 2 % 2 * 8][2 * lane.member + i % 2 + i / 4 * 8] = half(a, i);
  for (unsigned i = 0; i < depth / 4; ++i)
    lane.factors.b[2 * lane.member + i % 2 + i / 2 * 8][lane.group] = half(b, i);
  lane.add_to(sums, depth);
}

void mma_m16n8k8_f16(float* sums, const unsigned* a, const unsigned* b) { mma_f16(sums, a, b, 8); }
void mma_m16n8k16_f16(float* sums, const unsigned* a, const unsigned* b) { mma_f16(sums, a, b, 16); }

constexpr unsigned kHalfSign = 0x8000;
constexpr unsigned kHalfInfinity = 0x7C00;

std::uint16_t to_half(float value) {
  const float size = std::abs(value);
  unsigned bits = std::isnan(size) ? kHalfSign - 1 : kHalfInfinity;
  if (size < 0x1p16F) {
    // A fraction that rounds up to 2 carries into the exponent, as far as infinity.
    const int exponent = std::ilogb(std::max(size, 0x1p-14F));
    bits = static_cast<unsigned>((exponent + 14) * 1024L + std::lrint(std::ldexp(size, 10 - exponent)));
  }
  return static_cast<std::uint16_t>(std::signbit(value) ? kHalfSign | bits : bits);
}

float from_half(std::uint16_t bits) {
  const unsigned size = bits & (kHalfSign - 1);
  float value = std::bit_cast<float>((size << 13U) + (112U << 23U));
  if (size < 1024) value = static_cast<float>(size) * 0x1p-24F;
  if (size >= kHalfInfinity) value = size == kHalfInfinity ? INFINITY : NAN;
  return (bits & kHalfSign) != 0 ? -value : value;
}

std::uint64_t globaltimer() {
  pause();
  return current->steps * kNanosecondsPerStep;
}

void trap() { current->fail("a thread trapped"); }

}  // namespace fibers
