#pragma once

#include <algorithm>
#include <cassert>
#include <functional>
#include <span>
#include <vector>

#include "edge/edge.hpp"
#include "fixed_queue.hpp"
#include "ring/format.hpp"

namespace margay::nf {

/// What a pass leaves for the edge. A reply is a kernel's answer, and waits for its turn on the wire. A
/// notice tells a client that its request has failed, and goes only where it delays no reply.
class Outbox {
 public:
  /// `most_messages` is how many may end in one pass.
  explicit Outbox(std::size_t most_messages) : notices_{most_messages}, releases_{most_messages} {}

  /// The same anew, between passes.
  void make_room(std::size_t most_messages) {
    notices_.make_room(most_messages);
    releases_.make_room(most_messages);
  }

  /// How many more replies the edge would take.
  [[nodiscard]] std::size_t reply_room(const Edge auto& edge) const {
    return std::min(edge.send_room(), kMostReplies - held_.size()) - replies_.view().size();
  }
  // Each holds an earlier send, so every field must be set. A reply must have been counted in its account.
  Send& add_reply() { return replies_.add(); }
  // The same for many: fill them from `next_reply` on, and then add them together.
  [[nodiscard]] Send* next_reply() const { return replies_.end(); }
  void add_replies_up_to(Send* end) { replies_.add_up_to(end); }
  Send& add_notice() { return notices_.add(); }
  /// As in OriginatingEdge.
  std::function<MessageHandle()> blank = [] { return MessageHandle{}; };
  /// Of a message that has yet to go back, for the log. Its address is zero if the edge cannot tell.
  std::function<IpEndpoint(MessageHandle)> sender_of = [](MessageHandle) { return IpEndpoint{}; };
  void release(MessageHandle handle) { releases_.add() = handle; }

  /// Returns how many replies have left, those of earlier passes included.
  std::size_t send_replies(Edge auto& edge, Time now) {
    if (replies_.view().empty() && held_.empty()) return 0;
    const SendProgress progress = edge.send(replies_.view(), now);
    if (!held_.empty() || progress.sent != replies_.view().size()) [[unlikely]]
      recount(progress);
    replies_.clear();
    return progress.sent;
  }

  void send_the_rest(Edge auto& edge) {
    if (!notices_.view().empty()) edge.send_or_drop(notices_.view());
    if (!releases_.view().empty()) edge.release(releases_.view());
    notices_.clear();
    releases_.clear();
  }

 private:
  static constexpr std::size_t kMostReplies = ring::kMaxBatch;

  /// A vector that grows only when told to, and does not construct what it hands out.
  template <class Item>
  class List {
   public:
    explicit List(std::size_t capacity) : items_(capacity) {}
    List(const List&) = delete;
    List& operator=(const List&) = delete;

    Item& add() {
      assert(end_ != items_.data() + items_.size());
      return *end_++;
    }
    [[nodiscard]] Item* end() const { return end_; }
    void add_up_to(Item* end) {
      assert(end <= items_.data() + items_.size());
      end_ = end;
    }
    [[nodiscard]] std::span<const Item> view() const { return {items_.data(), end_}; }
    void make_room(std::size_t capacity) {
      if (capacity > items_.size()) items_.resize(capacity);
      clear();
    }
    void clear() { end_ = items_.data(); }

   private:
    std::vector<Item> items_;
    Item* end_ = items_.data();
  };

  /// A reply that the edge holds is still in flight. The ledger is copied only between passes, so no reader
  /// sees `replies` go down.
  void recount(SendProgress progress) {
    for (const Send& reply : replies_.view()) {
      --reply.account->replies;
      ++reply.account->in_flight;
      held_.push(reply.account);
    }
    for (std::size_t i = 0; i < progress.sent + progress.lost; ++i) {
      ServiceLedger& account = *held_.pop();
      --account.in_flight;
      ++(i < progress.sent ? account.replies : account.dropped[Drop::kTxFull]);
    }
  }

  List<Send> replies_{kMostReplies};
  List<Send> notices_;
  List<MessageHandle> releases_;
  FixedQueue<ServiceLedger*> held_{kMostReplies};
};

}  // namespace margay::nf
