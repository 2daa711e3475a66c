#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "client/wire.hpp"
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
  bool received(std::size_t flow, std::string_view datagram, Time now);
  /// Counts as lost what has waited too long. Its reply may still turn that into `late`.
  void expire(Time now);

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
  void move_to(State state, std::uint64_t number);
  void retire_oldest();

  const Plan& plan_;
  const Bodies& bodies_;
  Result& result_;
  const bool raw_;
  const std::uint64_t first_id_ = client::random_id();
  const std::uint64_t first_timed_;
  std::vector<Request> window_;
  std::uint64_t oldest_ = 0;  ///< None before it is pending.

  std::set<RawKey> raw_pending_;
  std::unordered_map<std::string_view, std::size_t> first_to_expect_;
  std::vector<std::size_t> first_alike_;       ///< By body.
  std::vector<std::uint64_t> oldest_of_flow_;  ///< None of that flow before it is pending.
};

}  // namespace margay::load
