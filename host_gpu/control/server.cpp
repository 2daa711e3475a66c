#include "control/server.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "base/program.hpp"
#include "link/verbs_export.hpp"

namespace margay::host {
namespace {

constexpr std::ptrdiff_t kMaxStrangers = 64;
constexpr Duration kDrainCheckInterval = std::chrono::milliseconds{5};
constexpr Duration kFaultNoticeLimit = std::chrono::seconds{1};

}  // namespace

Server::Server(const config::Config& config, std::size_t host_index)
    : host_{config.hosts[host_index]},
      key_{control::read_key(host_)},
      workers_{config, host_index, open_device(host_, config.idle)} {
  if (host_.link == config::LinkKind::kVerbs) {
    // A missing device or a registration that cannot work should show now, not when a DPU connects.
    const VerbsExport trial{host_, workers_.first_region(), 1};
    spdlog::info("rings are registered with {} through {}, and RDMA writes {}", trial.device_name(),
                 name_of(trial.method()),
                 workers_.first_region().needs_flush ? "need a flush" : "reach workers in order");
  }
  listener_.emplace(host_);
  spdlog::info("host {} is ready on {} with {} worker(s)", host_.name, control::endpoint_text(host_),
               workers_.size());
  announce_ready();
}

void Server::tend() {
  if (Clock::now() >= next_look_) look_at_workers();
  connections_.remove_if([](const DpuConnection& connection) { return connection.finished(); });
  if (!listener_) return;
  try {
    if (std::optional<FileDescriptor> socket = listener_->accept(kLookInterval)) take_in(std::move(*socket));
  } catch (const Error& error) {
    log_.refused("a connection", error.what());
  }
}

void Server::look_at_workers() {
  const Time now = Clock::now();
  next_look_ = now + kLookInterval;
  try {
    workers_.require_running();
    workers_.require_none_stuck(now);
  } catch (const Error&) {
    // The links stay up until the DPUs have heard why, or they would run the request on the next host.
    listener_.reset();
    phase_ = Phase::kFaulted;
    while (!drained() && Clock::now() < now + kFaultNoticeLimit)
      std::this_thread::sleep_for(kDrainCheckInterval);
    throw;
  }
}

void Server::take_in(FileDescriptor socket) {
  try {
    connections_.emplace_back(std::move(socket), HostContext{host_, key_, workers_, phase_, log_});
  } catch (const std::system_error& error) {
    log_.refused("a connection", fmt::format("cannot start a thread for it: {}", error.what()));
  }
  limit_strangers();
}

/// The oldest goes, since a real DPU proves its key at once and silent connections must not keep it out.
void Server::limit_strangers() {
  const auto stranger = [](const DpuConnection& connection) {
    return connection.state() == DpuConnection::State::kStranger;
  };
  const auto oldest = std::ranges::find_if(connections_, stranger);
  if (std::count_if(oldest, connections_.end(), stranger) > kMaxStrangers) connections_.erase(oldest);
}

void Server::begin_drain() {
  listener_.reset();
  phase_ = Phase::kDraining;
}

void Server::stop() {
  look_at_workers();
  connections_.clear();
  workers_.stop();
}

bool Server::drained() const {
  return std::ranges::none_of(connections_, [](const DpuConnection& connection) {
    return connection.state() == DpuConnection::State::kServing;
  });
}

}  // namespace margay::host
