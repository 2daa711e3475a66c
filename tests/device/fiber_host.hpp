#pragma once

#include <functional>
#include <map>

#include "fiber_device.hpp"
#include "ring_client.hpp"
#include "runner/runner.hpp"
#include "slot_client.hpp"
#include "workers/mailbox.hpp"

namespace margay::testing {

/// One service's GPU workers on fibers, set up by margay-host's own code. The test plays the host that gives
/// them orders and the DPU that fills their rings.
class FiberHost {
 public:
  struct Options {
    std::string plug_in;  ///< The absolute path of a kernel that was built for fibers.
    unsigned seed = 0;
    unsigned workers = 1;
    unsigned max_batch = ring::kMaxBatch;
    unsigned max_body = 100;
    std::size_t shared_bytes = fibers::kSharedBytes;
    std::map<std::string, config::Argument> args = {};
    std::string model = {};  ///< For the kernel that walks a plan.
    std::vector<config::Peer> peers = {};
    bool ticks = false;
    unsigned express_body = config::Express::kDefaultBody;
  };

  struct Worker {
    detail::Mailbox& mailbox;
    host::MailboxWriter orders;
    RingClient rings;
    SlotClient slots;
  };

  /// The workers start parked.
  explicit FiberHost(const Options& options);

  Worker& worker(std::size_t index = 0) { return workers_.at(index); }
  [[nodiscard]] std::byte* region() const { return region_.for_host; }

  fibers::Grid& grid() { return device_.grid(); }
  [[nodiscard]] fibers::Bus bus() const {
    return {{region_.for_host, region_.bytes}, {mailboxes_.for_host, mailboxes_.bytes}, {}};
  }

  /// Looks after every step, so it sees whatever a worker makes known too early. Throws if it takes too long.
  void run_until(const std::function<bool()>& reached);
  /// Runs long enough for idle workers to do whatever they would.
  void settle();

  void order(Worker& worker, detail::Order order);
  /// Starts a worker afresh, as for a new connection.
  void lend(Worker& worker, bool by_flow = false);
  /// Waits for the oldest batch in flight.
  std::vector<DeviceAnswer> collect(Worker& worker);
  /// Waits for the reply in its slot.
  DeviceAnswer collect_express(Worker& worker);
  /// Tells every worker to exit, and waits until all their threads have returned.
  void stop();

 private:
  FiberDevice device_;
  std::unique_ptr<host::Runner> runner_;
  host::Region region_;
  host::Region mailboxes_;
  std::deque<Worker> workers_;
  bool running_ = true;
};

}  // namespace margay::testing
