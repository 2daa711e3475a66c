#pragma once

#include <deque>
#include <functional>

#include "control/session.hpp"
#include "host/host_plan.hpp"
#include "host/kernel_facts.hpp"
#include "host/link/transport.hpp"

namespace margay::nf {

/// The host has said that its workers have gone, and that it is replacing them.
class WorkersReplaced : public Error {
 public:
  WorkersReplaced() : Error{"the process of its kernels has ended; its log says more"} {}
};

/// One connection to a host, from the handshake until the lcores have let go of its channels.
class HostConnection {
 public:
  /// Returns once the host's workers have shown that they can take traffic.
  HostConnection(const HostPlan& plan, std::string_view key, KernelFacts& facts, std::stop_token stop);
  HostConnection(const HostConnection&) = delete;
  HostConnection& operator=(const HostConnection&) = delete;
  ~HostConnection();

  void lend_to_groups();
  /// Returns when the host has drained, a pause is complete or a stop is requested: true for a pause. Throws
  /// when the host is lost. It calls `wants_pause` every few milliseconds.
  bool watch(const std::function<bool()>& wants_pause);
  /// How each link is set up, where there is anything to tell.
  [[nodiscard]] std::vector<std::string> describe_links() const;

 private:
  struct GroupLink {
    ChannelHandoff* handoff;
    std::vector<ChannelHandoff::Place> places;
    std::vector<std::string_view> services;  ///< Of each place.
    PacketMemory packets;
  };

  void lay_out_places();
  [[nodiscard]] std::string describe(std::size_t link) const;
  void prove(std::size_t link);
  void listen(Duration wait);
  void advance_pause();
  void take_in(const std::string& message);
  void blame(const std::vector<std::string>& services, ChannelHandoff::Blame blame);
  /// A heartbeat that cannot be sent, or the end of the RDMA link, can overtake the host's last word.
  void read_last_words();
  void order(ChannelHandoff::Order order) const;
  [[nodiscard]] std::size_t handoffs_that_are(ChannelHandoff::State state) const;
  void require_no_failed_channel();

  const HostPlan& plan_;
  KernelFacts& facts_;
  std::stop_token stop_;
  // The socket closes last: over shm, that tells the host that the region is no longer mapped.
  control::Stream stream_;
  control::Session session_;
  control::Grant grant_;
  std::vector<GroupLink> links_;  ///< Those that have a worker.
  std::unique_ptr<Transport> transport_;
  std::deque<Channel> channels_;
  ChannelHandoff::Order ending_ = ChannelHandoff::Order::kAbandon;
  bool host_draining_ = false;
  bool pausing_ = false;
  bool replaced_ = false;
  bool link_failed_ = false;
  bool has_counters_ = false;
};

}  // namespace margay::nf
