#pragma once

#include <deque>
#include <list>
#include <vector>

#include "edge/stream/call.hpp"

namespace margay::nf {

/// What a connection may have to wait for, because others hold it.
enum class Need : std::uint8_t {
  kInbox,       ///< Space for more than kShortInbox of unparsed bytes.
  kMemory,      ///< For a request and its reply.
  kMuchMemory,  ///< The same for a large one, which must leave some for small ones.
  kMostMemory,  ///< And for a huge one, which may be long in coming, and must leave some for large ones.
  kPlace,       ///< In the service's backlog.
  kCount,
};

/// What any connection may hold of bytes that are not yet a request.
inline constexpr std::size_t kShortInbox = 2048;
/// A call that is charged more is a large one.
inline constexpr std::uint32_t kSmallCharge = 3 * Block::kMostBytes;
/// What all of a service's large transfers may read in one pass, and what they may write.
inline constexpr std::size_t kBulkPerPass = std::size_t{4} * Block::kMostBytes;

/// What one service's connections share in one group. An eighth of `backlog_bytes` is for long inboxes, and
/// the rest for calls and output, of which large calls leave another eighth, and huge calls two.
class Commons {
 public:
  using Line = std::list<Connection*>;

  Commons(const config::Service& config, CallTaker& call_taker, ConnectionLedger& its_ledger)
      : service{config}, taker{call_taker}, ledger{its_ledger}, pool{config.backlog_bytes / 4} {}

  [[nodiscard]] Need need_for(std::uint32_t charge) const {
    if (charge <= kSmallCharge) return Need::kMemory;
    return charge <= service.backlog_bytes / 64 ? Need::kMuchMemory : Need::kMostMemory;
  }
  [[nodiscard]] bool has(Need need, std::uint32_t charge) const {
    const std::uint64_t all = service.backlog_bytes;
    switch (need) {
      case Need::kInbox:
        return long_inboxes < all / 8 / Block::kMostBytes;
      case Need::kMemory:
        return charged + charge <= all - all / 8;
      case Need::kMuchMemory:
        return charged + charge <= all - all / 4;
      case Need::kMostMemory:
        // A kernel's reply room may be larger than all there is.
        return charged + std::min<std::uint64_t>(charge, all / 2) <= all / 2 + all / 8;
      default:
        return taker.has_place() &&
               (!service.udp_port || calls_taken < service.backlog - service.backlog / 4);
    }
  }
  /// One connection begins no call while it holds so much.
  [[nodiscard]] std::uint64_t share_bytes() const {
    return std::min<std::uint64_t>(service.backlog_bytes / 8, 4U << 20U);
  }
  [[nodiscard]] unsigned share_calls() const { return std::max(service.backlog / 4, 1U); }

  /// Those that wait, the longest first.
  [[nodiscard]] Line& line(Need need) { return lines_[static_cast<std::size_t>(need)]; }

  StreamCall& take_call() {
    return unused_ == nullptr ? calls_.emplace_back(pool) : *std::exchange(unused_, unused_->next);
  }
  void give_back(StreamCall& call) {
    call.request.clear();
    call.reply.clear();
    call.next = std::exchange(unused_, &call);
  }

  const config::Service& service;
  CallTaker& taker;
  ConnectionLedger& ledger;
  BlockPool pool;
  std::vector<std::byte> read_buffer = std::vector<std::byte>(Block::kMostBytes);
  std::vector<Connection*> awake;  ///< Those that get a turn in this pass.

  Time now;
  std::uint64_t charged = 0;
  std::size_t long_inboxes = 0;
  unsigned calls_taken = 0;  ///< Those that the service has.
  bool draining = false;

  // Of this pass.
  unsigned messages = 0;
  std::size_t bulk_read = 0;
  std::size_t bulk_written = 0;

 private:
  std::array<Line, static_cast<std::size_t>(Need::kCount)> lines_;
  std::deque<StreamCall> calls_;
  StreamCall* unused_ = nullptr;
};

}  // namespace margay::nf
