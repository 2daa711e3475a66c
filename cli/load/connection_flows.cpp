#include <vector>

#include "core/channel.hpp"
#include "core/failure.hpp"
#include "load/flows.hpp"

namespace margay::load {
namespace {

/// A TCP or RDMA connection for each flow. One that ends is not made again, since that would stall the rest.
class ConnectionFlows final : public Flows {
 public:
  ConnectionFlows(const Plan& plan, Result& result) : plan_{plan}, result_{result}, flows_(plan.flows) {
    std::size_t opened = 0;
    try {
      for (; opened < flows_.size(); ++opened) {
        flows_[opened].channel = client::open_channel(plan.target, Clock::now() + kConnectLimit);
        rewatch(opened);
      }
    } catch (const client::Failure& failure) {  // The rest would fail alike, and perhaps as slowly.
      note(failure, flows_.size() - opened);
    }
  }

  std::optional<std::size_t> next() override {
    if (result_.failed_connections == flows_.size()) return std::nullopt;
    while (has_ended(turns_ % flows_.size())) ++turns_;
    return turns_++ % flows_.size();
  }

  /// A connection that is behind takes nothing, so the wait shows as lag and the queue stays short.
  std::size_t send(std::size_t flow, std::span<Request> burst) override {
    std::size_t count = 0;
    use(flow, [&](client::Channel& channel) {
      if (channel.unsent() > 0) {
        result_.sockets_filled = true;
        return;
      }
      for (std::size_t bytes = 0; count < burst.size() && bytes < kBurstBytes; ++count) {
        channel.queue(burst[count].header, burst[count].body);
        bytes += burst[count].body.size();
      }
      channel.flush();
    });
    return count;
  }

  bool receive(const Receiver& receiver) override {
    const std::span<epoll_event> ready = poller_.ready(events_);
    for (const epoll_event& event : ready) {
      const std::size_t flow = event.data.u64;
      std::optional<Time> now;  // One reading of the clock does for all that a read brought.
      const auto pass_on = [&](std::string_view message) {
        if (!now) now = Clock::now();
        receiver(flow, message, *now);
      };
      use(flow, [&](client::Channel& channel) {
        channel.receive(std::cref(pass_on));
        channel.flush();
      });
    }
    return !ready.empty();
  }

  void wait(Duration limit) const override {
    client::wait_for(client::watching(poller_.descriptor()), Clock::now() + limit);
  }

  [[nodiscard]] bool has_ended(std::size_t flow) const override { return !flows_[flow].channel; }

  /// No reply has shown that one-way requests arrived, and closing could lose the last of them.
  void finish(const Receiver& receiver) override {
    if (plan_.target.awaits_reply() || result_.interrupted) return;
    const Time deadline = Clock::now() + plan_.timeout;
    for (std::size_t flow = 0; flow < flows_.size(); ++flow) {
      while (!has_ended(flow) && !flows_[flow].channel->delivered()) {
        if (Clock::now() >= deadline) {
          end(flow,
              client::Failure{client::Fault::kNoReply, "{} did not take the last requests within --timeout",
                              client::name_of(plan_.target)});
        } else if (!receive(receiver)) {
          wait(std::chrono::milliseconds{1});
        }
      }
    }
  }

 private:
  static constexpr Duration kConnectLimit = std::chrono::seconds{10};
  /// A burst ends with the request that passes this.
  static constexpr std::size_t kBurstBytes = 256 << 10;

  struct Flow {
    std::unique_ptr<client::Channel> channel;
    client::Watched watched = client::kNothingWatched;
  };

  void use(std::size_t flow, const auto& action) {
    if (has_ended(flow)) return;  // An RDMA connection can be ready twice in one pass.
    try {
      action(*flows_[flow].channel);
      rewatch(flow);
    } catch (const client::Failure& failure) {
      end(flow, failure);
    }
  }

  void rewatch(std::size_t flow) {
    poller_.watch(flows_[flow].watched, flows_[flow].channel->watched(), flow);
  }

  void end(std::size_t flow, const client::Failure& failure) {
    poller_.watch(flows_[flow].watched, client::kNothingWatched, flow);
    flows_[flow].channel.reset();
    note(failure, 1);
  }

  void note(const client::Failure& failure, std::size_t connections) {
    if (result_.failed_connections == 0)
      result_.connection_error = client::with_remedy(failure, plan_.target);
    result_.failed_connections += connections;
  }

  const Plan& plan_;
  Result& result_;
  client::Poller poller_;
  std::vector<Flow> flows_;
  std::size_t turns_ = 0;
  std::array<epoll_event, 2 * kBurst> events_{};
};

}  // namespace

std::unique_ptr<Flows> open_connection_flows(const Plan& plan, Result& result) {
  return std::make_unique<ConnectionFlows>(plan, result);
}

}  // namespace margay::load
