#pragma once

#include <margay/detail/memory_order.hpp>

namespace margay::host {

/// The host's end of a worker's mailbox.
class MailboxWriter {
 public:
  explicit MailboxWriter(detail::Mailbox& mailbox) : mailbox_{&mailbox} {}

  void order(detail::Order order) {
    // Pairs with the worker's acquire.
    detail::store_release(mailbox_->order, word_ = detail::order_word(++serial_, order));
  }

  /// The counters and the bell are given by the addresses at which the worker sees them. It must be parked.
  void order_to_serve(std::byte* published, std::byte* done, bool by_flow, bool uses_slots = false,
                      std::byte* bell = nullptr) {
    mailbox_->published = reinterpret_cast<std::uint64_t*>(published);
    mailbox_->done = reinterpret_cast<std::uint64_t*>(done);
    mailbox_->by_flow = by_flow ? 1 : 0;
    mailbox_->uses_slots = uses_slots ? 1 : 0;
    mailbox_->bell = reinterpret_cast<std::uint32_t*>(bell);
    order(detail::Order::kServe);
  }

  [[nodiscard]] bool obeyed() const { return detail::load_acquire(mailbox_->acknowledged) == word_; }
  [[nodiscard]] bool violated() const { return detail::load_acquire(mailbox_->violated) != 0; }
  [[nodiscard]] std::uint32_t pulse() const { return detail::load_acquire(mailbox_->pulse); }
  /// For what a worker notes of its kernel's slips.
  [[nodiscard]] detail::Mailbox& contents() const { return *mailbox_; }

 private:
  detail::Mailbox* mailbox_;
  std::uint32_t serial_ = 0;
  std::uint32_t word_ = 0;
};

}  // namespace margay::host
