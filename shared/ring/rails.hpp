#pragma once

#include <cstring>

#include "format.hpp"

/// An express slot holds one small batch, which proves itself. So it needs no counter to announce it, and no
/// fence before that counter.
///
/// Each word travels beside itself XOR a tag, which is one byte repeated, and changes with each message.
/// Where one byte of such a pair is old and the other new, they give the new tag only if the word's byte has
/// its new value. So bytes may land, and be read, singly and in any order.
///
/// That holds only while a slot has no more than two messages' bytes in it. So one message is out at a time.
/// Its writer zeroes the cells that only the last one used, and its reader waits for those zeros too.
namespace margay::ring {

struct alignas(16) Cell {
  std::uint64_t word, twin;
};

inline constexpr std::uint32_t kWordBytes = sizeof(Cell::word);
/// A slot's size and place are multiples of this, which is what PCIe moves at once.
inline constexpr std::uint32_t kBusLine = 128;
inline constexpr std::uint32_t kMaxSlotBytes = 2048;
inline constexpr std::uint32_t kMaxMessageBytes = kMaxSlotBytes / 2;

/// A worker's request slot follows its reply ring, and its reply slot follows that.
MARGAY_FN constexpr std::uint64_t slots_after(const Ring& replies) {
  return (replies.offset + replies.bytes + kBusLine - 1) / kBusLine * kBusLine;
}

/// A request and its reply have the same tag. It is never zero, which is what a cleared cell gives.
struct Tag {
  [[nodiscard]] MARGAY_FN constexpr Tag next() const { return {static_cast<std::uint8_t>(number % 255 + 1)}; }
  [[nodiscard]] MARGAY_FN constexpr std::uint64_t pattern() const { return number * 0x0101'0101'0101'0101U; }
  [[nodiscard]] MARGAY_FN constexpr Cell carry(std::uint64_t word) const { return {word, word ^ pattern()}; }
  [[nodiscard]] MARGAY_FN constexpr bool is_on(Cell cell) const {
    return (cell.word ^ cell.twin) == pattern();
  }

  std::uint8_t number;
};
/// Just short of the wrap, so that every run exercises it.
inline constexpr std::uint8_t kFirstTag = 250;

/// The words of a message in a slot of so many cells. The upper half of its first word gives its bytes.
MARGAY_FN constexpr std::uint32_t words_of(std::uint64_t first, std::uint32_t cells) {
  const std::uint64_t words = ((first >> 32U) + kWordBytes - 1) / kWordBytes;
  return words == 0 ? 1 : words < cells ? static_cast<std::uint32_t>(words) : cells;
}

/// Whether the cell at `index` is as a message of so many words leaves it.
MARGAY_FN constexpr bool has_landed(Cell cell, std::uint32_t index, std::uint32_t words, Tag tag) {
  return index < words ? tag.is_on(cell) : (cell.word | cell.twin) == 0;
}

// A CPU's two ends of a slot. Their ordering is for a kernel's own memory, and the proof does not need it.

/// `last_words` are those of the slot's last message. The first cell goes last, since a reader polls it.
inline void write_slot(Cell* slot, const std::byte* message, std::uint32_t words, std::uint32_t last_words,
                       Tag tag) {
  const auto store = [slot](std::uint32_t index, Cell cell) {
    __atomic_store_n(&slot[index].word, cell.word, __ATOMIC_RELEASE);
    __atomic_store_n(&slot[index].twin, cell.twin, __ATOMIC_RELEASE);
  };
  for (std::uint32_t index = words; index < last_words; ++index) store(index, {});
  for (std::uint32_t index = words; index-- > 0;) {
    std::uint64_t word = 0;
    std::memcpy(&word, message + std::size_t{index} * kWordBytes, sizeof word);
    store(index, tag.carry(word));
  }
}

/// Returns the words of the message with that tag, or zero until all of it is there. `cells` must cover the
/// last message too. Each word is loaded once, so what is checked is what is kept.
inline std::uint32_t read_slot(const Cell* slot, std::uint32_t cells, Tag tag, std::byte* message) {
  std::uint32_t words = 1;
  for (std::uint32_t index = 0; index < cells; ++index) {
    const Cell cell{__atomic_load_n(&slot[index].word, __ATOMIC_ACQUIRE),
                    __atomic_load_n(&slot[index].twin, __ATOMIC_ACQUIRE)};
    if (index == 0) words = words_of(cell.word, cells);
    if (!has_landed(cell, index, words, tag)) return 0;
    if (index < words) std::memcpy(message + std::size_t{index} * kWordBytes, &cell.word, sizeof cell.word);
  }
  return words;
}

}  // namespace margay::ring
