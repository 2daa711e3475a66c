#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "framing/framing.hpp"
#include "load/plan.hpp"
#include "load/result.hpp"

namespace margay::load {

/// A socket or a connection for each flow, sent to and read in bursts. Only `wait` and `finish` block.
class Flows {
 public:
  static constexpr std::size_t kBurst = 32;

  struct Request {
    framing::Header header{};
    std::string_view body;
  };
  using Receiver = std::function<void(std::size_t flow, std::string_view message, Time now)>;

  virtual ~Flows() = default;

  /// Each flow in turn. None once every connection has ended.
  virtual std::optional<std::size_t> next() = 0;
  /// Returns how many of the first it sent.
  virtual std::size_t send(std::size_t flow, std::span<Request> burst) = 0;
  /// Passes on what has come, up to a bound. False if nothing had.
  virtual bool receive(const Receiver& receiver) = 0;
  /// Returns early when something comes.
  virtual void wait(Duration limit) const = 0;
  [[nodiscard]] virtual bool has_ended(std::size_t flow) const = 0;
  /// Call it last. It completes the result's account of the sockets.
  virtual void finish(const Receiver& receiver) = 0;
};

/// They note the troubles of their sockets in `result`.
[[nodiscard]] std::unique_ptr<Flows> open_datagram_flows(const Plan& plan, Result& result);
[[nodiscard]] std::unique_ptr<Flows> open_connection_flows(const Plan& plan, Result& result);

}  // namespace margay::load
