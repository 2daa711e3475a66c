#pragma once

#include <utility>

#include "base/clock.hpp"
#include "edge/edge.hpp"
#include "ring/batch_writer.hpp"

namespace margay::nf {

/// Under overload, whether a request's client had been sending far less than another.
enum class Modesty : std::uint8_t {
  kNone,
  kOfPort,  ///< Only beside another port of its own address, which a greedy client can arrange.
  kOfAddress,
};

/// What stays on the DPU from a request's arrival until it is answered.
struct alignas(ring::kLineBytes) Request {
  Request* next = nullptr;
  Message message;
  std::uint64_t flow = 0;
  Time arrival;
  ring::Ticket ticket;
  bool wants_reply = false;
  bool retried = false;
  bool by_stream = false;  ///< It came on a connection, and its handle is a StreamCall.
  Modesty modesty = Modesty::kNone;
};
static_assert(sizeof(Request) == ring::kLineBytes);

/// A FIFO that is linked through its requests, so moving one costs no allocation. Queues and batches are
/// in order of arrival, so only their fronts can be overdue.
class RequestList {
 public:
  [[nodiscard]] bool empty() const { return front_ == nullptr; }
  [[nodiscard]] Request* front() const { return front_; }
  [[nodiscard]] Request* back() const { return back_; }

  void push_back(Request& request) {
    request.next = nullptr;
    (empty() ? front_ : back_->next) = &request;
    back_ = &request;
  }

  /// Requests that are linked from `first` to `last` already. Whatever follows `last` is cut off.
  static RequestList of(Request& first, Request& last) {
    RequestList list;
    list.front_ = &first;
    list.back_ = &last;
    last.next = nullptr;
    return list;
  }
  /// `other` must not be empty.
  void append(RequestList other) {
    (empty() ? front_ : back_->next) = other.front_;
    back_ = other.back_;
  }
  Request& pop_front() { return *std::exchange(front_, front_->next); }

  /// Splits off the requests from the front to `last`.
  RequestList take_up_to(Request& last) {
    RequestList taken;
    taken.front_ = std::exchange(front_, std::exchange(last.next, nullptr));
    taken.back_ = &last;
    return taken;
  }

  /// Takes in `other` by order of arrival. Among equals, its requests come first.
  void merge(RequestList other) {
    for (Request** place = &front_; !other.empty(); place = &(*place)->next) {
      if (*place != nullptr && (*place)->arrival < other.front()->arrival) continue;
      Request& request = other.pop_front();
      request.next = std::exchange(*place, &request);
      if (request.next == nullptr) back_ = &request;
    }
  }

 private:
  Request* front_ = nullptr;
  Request* back_ = nullptr;
};

}  // namespace margay::nf
