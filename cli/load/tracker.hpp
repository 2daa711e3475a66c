#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <queue>
#include <set>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "core/wire.hpp"
#include "load/bodies.hpp"
#include "load/result.hpp"

namespace margay::load {

/// Matches replies to requests, which are numbered from 0 as they are sent, and counts how each ends.
class Tracker {
 public:
  Tracker(const Plan& plan, const Bodies& bodies, Result& result);

  [[nodiscard]] std::uint64_t id_of(std::uint64_t number) const { return first_id_ + number; }

  void sent(std::size_t flow, Time due, Time now);
  /// True if it was a right reply.
  bool received(std::size_t flow, std::string_view message, Time now);
  /// Counts as lost what has waited too long. Its reply may still turn that into `late`.
  void expire(Time now);
  /// Counts as lost what waits on a flow that has ended.
  void abandon(const std::function<bool(std::size_t flow)>& has_ended);

 private:
  /// The newest requests that are remembered.
  static constexpr std::uint64_t kWindow = 1 << 21;

  enum class State : std::uint8_t { kPending, kLost, kAnswered };

  struct Request {
    Time due;
    Time deadline;
    std::uint32_t flow = 0;
    State state = State::kPending;
  };

  /// A raw request's flow, the first body that expects the same reply, and its number.
  using RawKey = std::tuple<std::size_t, std::size_t, std::uint64_t>;

  Request& request(std::uint64_t number) { return window_[number % kWindow]; }
  [[nodiscard]] RawKey raw_key(std::uint64_t number);
  std::optional<std::uint64_t> match_id(std::size_t flow, std::uint64_t id);
  std::optional<std::uint64_t> match_raw(std::size_t flow, std::string_view body);
  std::optional<std::uint64_t> match_in_order(std::size_t flow);
  void record(Duration latency, const std::optional<framing::Timing>& timing);
  void move_to(State state, std::uint64_t number);
  void retire_oldest();

  const Plan& plan_;
  const Bodies& bodies_;
  Result& result_;
  const bool in_order_;  ///< Raw, on connections.
  const bool raw_;       ///< Raw, in datagrams.
  const std::uint64_t first_id_ = client::random_id();
  const std::uint64_t first_timed_;
  std::vector<Request> window_;
  std::uint64_t oldest_ = 0;  ///< None before it is pending.

  std::vector<std::queue<std::uint64_t>> unanswered_;  ///< By flow, if in order.

  std::set<RawKey> raw_pending_;
  std::unordered_map<std::string_view, std::size_t> first_to_expect_;
  std::vector<std::size_t> first_alike_;       ///< By body.
  std::vector<std::uint64_t> oldest_of_flow_;  ///< None of that flow before it is pending.
};

}  // namespace margay::load
