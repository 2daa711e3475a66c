#pragma once

#include <atomic>
#include <thread>

#include "base/log_limit.hpp"
#include "control/session.hpp"
#include "workers/workers.hpp"

namespace margay::host {

enum class Phase : std::uint8_t { kServing, kDraining, kFaulted };

/// Anyone can connect, and a DPU can come and go without end, so both kinds of line are limited. They are
/// limited apart, so that strangers cannot hide the loss of a DPU.
class ConnectionLog {
 public:
  void refused(std::string_view who, std::string_view reason);
  void tell(std::string_view line);
  void warn(std::string_view line);

 private:
  LogLimit refusals_{10, std::chrono::seconds{5}};
  LogLimit dpus_{50, std::chrono::seconds{5}};
};

/// What every connection of a host refers to.
struct HostContext {
  const config::Host& host;
  const std::string& key;
  Workers& workers;
  const std::atomic<Phase>& phase;
  ConnectionLog& log;
};

/// One control connection, on a thread of its own so that a slow peer delays no other.
class DpuConnection {
 public:
  enum class State : std::uint8_t { kStranger, kServing, kEnded };

  DpuConnection(FileDescriptor socket, const HostContext& context);

  [[nodiscard]] State state() const { return state_; }
  /// True once the thread has nothing more to do.
  [[nodiscard]] bool finished() const { return finished_; }

 private:
  void run(FileDescriptor socket, const std::stop_token& stop);
  void serve(control::Stream& stream, control::Session& session, const std::stop_token& stop);
  void require_serving(const std::stop_token& stop) const;
  [[nodiscard]] Patience patience_for(control::Session& session, const control::Features& features,
                                      const std::stop_token& stop) const;
  void cut_off(control::Session& session, std::string_view reason) const;

  HostContext context_;
  std::string peer_;
  std::optional<Loan> loan_;
  std::atomic<State> state_ = State::kStranger;
  std::atomic<bool> finished_ = false;
  std::jthread thread_;
};

}  // namespace margay::host
