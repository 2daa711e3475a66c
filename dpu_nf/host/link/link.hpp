#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ring/rails.hpp"

namespace margay::nf {

/// Bytes of the host's region.
struct Extent {
  std::uint64_t offset = 0;
  std::uint32_t bytes = 0;
  std::uint32_t pieces =
      0;  ///< How many of its chain's a write is gathered from. With none, it is the image's.
};

/// Bytes of the image, or of memory that the link can gather from.
using Piece = std::span<const std::byte>;
/// Where a group's edge keeps its messages.
using PacketMemory = std::span<const std::span<std::byte>>;
/// For one write. On mlx5 so many take the room in the send queue that inline data has already.
inline constexpr unsigned kMaxPieces = 16;

/// A READ of a worker's reply slot. Several may be under way, so each lands in a place of its own.
struct Look {
  std::uint32_t worker = 0;
  Extent slot;
  std::byte* to = nullptr;
};
inline constexpr unsigned kMaxLooks = 16;

/// Neighbouring workers of one link.
struct WorkerRange {
  std::uint32_t first = 0;
  std::uint32_t count = 0;
};

/// Work requests that go out in this order behind one doorbell, and complete together.
struct Chain {
  std::span<const Extent> writes;  ///< Request batches, and request slots.
  std::span<const Piece> pieces;
  bool flush = false;             ///< A READ that pushes those writes all the way into GPU memory.
  WorkerRange publish;            ///< One WRITE of these workers' `published`.
  std::span<const Extent> reads;  ///< Reply batches.
  std::span<const Look> looks;
  WorkerRange poll;  ///< One READ of these workers' `done`.

  [[nodiscard]] unsigned work_requests() const {
    return static_cast<unsigned>(writes.size() + reads.size() + looks.size()) + (flush ? 1 : 0) +
           (publish.count > 0 ? 1 : 0) + (poll.count > 0 ? 1 : 0);
  }
};

/// No more chains than this are outstanding on a link.
inline constexpr unsigned kMaxChains = 16;
/// A send queue must hold one work request of each kind.
inline constexpr unsigned kMinSendQueue = 5;

/// One group's one-sided access to one host's region. It only moves bytes; Channel decides which.
class Link {
 public:
  struct Progress {
    unsigned chains = 0;            ///< Newly completed, in the order of posting.
    const char* failure = nullptr;  ///< Static text. The link is dead.
  };

  virtual ~Link() = default;

  /// The region as this side sees it: the memory itself, or a mirror with the same offsets.
  [[nodiscard]] virtual std::byte* image() = 0;
  /// Whether the image is the memory itself.
  [[nodiscard]] virtual bool in_place() const { return false; }
  /// Where looks may land: kMaxLooks times ring::kMaxSlotBytes. A link that is in place needs none.
  [[nodiscard]] virtual std::byte* landing() { return nullptr; }
  /// The most pieces of one write, up to kMaxPieces. Zero if it cannot gather.
  [[nodiscard]] virtual unsigned most_pieces() const { return 0; }
  [[nodiscard]] virtual bool can_gather(Piece /*piece*/) const { return false; }
  /// Ends the link, so that it reads no more pieces.
  virtual void halt() {}
  /// Most work requests that may be outstanding.
  [[nodiscard]] virtual unsigned send_queue_depth() const = 0;
  /// What the last completed poll read, by worker. Only that poll's range is meaningful.
  [[nodiscard]] virtual std::span<const ring::Counter> done() const = 0;

  /// `published` is indexed by worker, and is copied before this returns. A failure shows in `poll`.
  virtual void post(const Chain& chain, std::span<const ring::Counter> published) = 0;
  virtual Progress poll() = 0;
};

}  // namespace margay::nf
