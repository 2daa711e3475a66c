// Sends messages through a slot whose bytes land singly, late and in any order. Only the writes to one byte
// keep their order. It exits 1 if the reader takes what was not sent, or never takes what was. test_rails.py
// runs it.
#include <algorithm>
#include <array>
#include <cstdio>
#include <deque>
#include <random>
#include <utility>
#include <vector>

#include "ring/rails.hpp"

namespace {

using namespace margay::ring;

constexpr std::uint32_t kCells = 4;
constexpr std::size_t kBytes = kCells * sizeof(Cell);

class TornSlot {
 public:
  explicit TornSlot(std::mt19937& random) : random_{random} {}

  void write(const std::vector<std::uint64_t>& message, Tag tag) {
    const auto words = static_cast<std::uint32_t>(message.size());
    slow_words_ =
        random_() % 2 == 0 ? static_cast<std::uint32_t>(random_()) : ~0U << 2 * (random_() % kCells);
    const std::array<Cell, kCells> before = written_;
    write_slot(written_.data(), reinterpret_cast<const std::byte*>(message.data()), words,
               std::exchange(last_words_, words), tag);
    for (std::size_t at = 0; at < kBytes; ++at) {
      if (byte_of(written_, at) != byte_of(before, at)) on_their_way_[at].push_back(byte_of(written_, at));
    }
  }

  /// Lets some bytes land, or a whole word of them. False if none was on its way.
  bool land_some() {
    if (std::ranges::all_of(on_their_way_, &std::deque<std::byte>::empty)) return false;
    const std::size_t bytes = std::size_t{1} << random_() % 4;
    const std::size_t first = random_() % kBytes / bytes * bytes;
    // At one pace, a word would hardly ever be untouched by the time that another is whole.
    if ((slow_words_ >> first / kWordBytes & 1U) != 0 && random_() % 16 != 0) return true;
    for (std::size_t at = first; at < first + bytes; ++at) {
      if (on_their_way_[at].empty()) continue;
      reinterpret_cast<std::byte*>(landed_.data())[at] = on_their_way_[at].front();
      on_their_way_[at].pop_front();
    }
    return true;
  }

  [[nodiscard]] std::vector<std::uint64_t> read(Tag tag) const {
    std::vector<std::uint64_t> message(kCells);
    message.resize(read_slot(landed_.data(), kCells, tag, reinterpret_cast<std::byte*>(message.data())));
    return message;
  }

 private:
  static std::byte byte_of(const std::array<Cell, kCells>& cells, std::size_t at) {
    return reinterpret_cast<const std::byte*>(cells.data())[at];
  }

  std::mt19937& random_;
  std::array<Cell, kCells> written_{}, landed_{};
  std::array<std::deque<std::byte>, kBytes> on_their_way_;
  std::uint32_t last_words_ = 0;
  std::uint32_t slow_words_ = 0;
};

/// Long messages come in a rhythm, which may be that of the tags. And words are often those most easily
/// mistaken.
const char* simulate(unsigned seed) {
  std::mt19937 random{seed};
  TornSlot slot{random};
  const unsigned rhythm = std::array{2U, 3U, 255U, 255U}[seed % 4];
  Tag tag{kFirstTag};
  for (unsigned number = 0; number < 520; ++number, tag = tag.next()) {
    std::vector<std::uint64_t> message(number % rhythm == 0 ? kCells - random() % 2 : 1 + random() % 2);
    for (std::uint64_t& word : message) {
      const std::uint64_t any = std::uint64_t{random()} << 32U | random();
      word = std::array{any, std::uint64_t{0}, tag.next().next().pattern()}[random() % 3];
    }
    message[0] = (message[0] & 0xFFFF'FFFFU) | message.size() * kWordBytes << 32U;
    slot.write(message, tag);
    std::vector<std::uint64_t> taken;
    while ((taken = slot.read(tag)).empty()) {
      if (!slot.land_some()) return "a whole message was never taken";
    }
    if (taken != message) return "a message was taken that had not been sent";
  }
  return nullptr;
}

}  // namespace

int main() {
  for (unsigned seed = 0; seed < 120; ++seed) {
    if (const char* fault = simulate(seed)) {
      std::printf("seed %u: %s\n", seed, fault);
      return 1;
    }
  }
}
