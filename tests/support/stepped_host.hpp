#pragma once

#include <deque>

#include "plugin/instance.hpp"
#include "workers/mailbox.hpp"

namespace margay::testing {

/// One host's workers for a config's first group, with no threads: the test gives each its turns.
class SteppedHost {
 public:
  /// With `across_bus`, its layout is that of a GPU's workers.
  SteppedHost(const config::Config& config, std::size_t host_index, bool across_bus = false);

  /// Starts every worker afresh, as for a new connection.
  void lend();
  detail::Turn turn(std::size_t worker, const detail::Lane& lane = {});

  [[nodiscard]] std::size_t workers() const { return workers_.size(); }
  [[nodiscard]] host::MailboxWriter& mailbox(std::size_t worker) { return workers_[worker].writer; }
  /// Requests in the batch that the worker's next turn would serve, if it has one.
  [[nodiscard]] std::optional<unsigned> next_batch(std::size_t worker) const;
  /// Where the results of that batch will be, if it is in the ring.
  [[nodiscard]] std::byte* next_results(std::size_t worker) const;
  /// Whether its last turn served a request from its slot.
  [[nodiscard]] bool served_express(std::size_t worker) const {
    return workers_[worker].state.step == detail::Step::kExpress;
  }
  /// Changes the result of that request, and leaves its slot whole.
  void forge_express_result(std::size_t worker, ring::Result result);
  [[nodiscard]] std::byte* done_counter(std::size_t worker) const {
    return &region_[layout_.done_at + worker * layout_.counter_stride];
  }
  [[nodiscard]] const ring::LinkLayout& layout() const { return layout_; }
  [[nodiscard]] std::span<std::byte> region() const { return region_; }

 private:
  struct Worker {
    detail::Mailbox mailbox{};
    host::MailboxWriter writer{mailbox};
    detail::WorkerState state{};
    const host::Instance* instance = nullptr;
    std::byte* on_chip = nullptr;
    bool by_flow = false;
  };

  [[nodiscard]] ring::Cell* slots_of(std::size_t worker) const;

  std::unique_ptr<host::Device> memory_;
  std::deque<host::Instance> instances_;
  std::deque<Worker> workers_;
  ring::LinkLayout layout_;
  std::span<std::byte> region_;
};

}  // namespace margay::testing
