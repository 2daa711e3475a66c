#include "serve.hpp"

#include <spdlog/spdlog.h>

#include "base/program.hpp"
#include "control/supervisor.hpp"
#include "group/group.hpp"
#include "net/dpdk_port.hpp"
#include "net/eal.hpp"
#include "net/link_watch.hpp"
#include "net/numa.hpp"

namespace margay::nf {
namespace {

/// Call it before the groups and the control threads, which make the links' memory, exist.
void keep_near(unsigned node, const config::Config& config) {
  if (prefer_memory_of(node)) spdlog::info("memory comes from the port's NUMA node, {}", node);
  for (const config::Group& group : config.groups) {
    const unsigned lcore = Eal::lcore_of(group);
    if (Eal::numa_node_of(lcore) == node) continue;
    spdlog::warn(
        "lcore {} runs outside the port's NUMA node, {}, which slows it; choose a CPU that lscpu lists there",
        lcore, node);
  }
}

}  // namespace

void serve(const config::Config& config, std::vector<std::string> eal_arguments) {
  if (config.metrics) spdlog::warn("`metrics` is not served by this version; the ledger is logged at exit");
  hold_stop_signals();
  const Eal eal{std::move(eal_arguments)};
  const DpdkPort port{config};
  if (const auto node = port.numa_node()) keep_near(*node, config);

  std::deque<DpdkQueue> queues;
  std::deque<Group<DpdkQueue>> groups;
  std::vector<GroupCore*> cores;
  std::map<unsigned, Eal::Loop> loops;
  for (const config::Group& plan : config.groups) {
    Group<DpdkQueue>& group = groups.emplace_back(config, plan, queues.emplace_back(port.queue(plan.queue)));
    cores.push_back(&group);
    loops[Eal::lcore_of(plan)] = [&](const std::stop_token& stop) { group.run(config.idle, stop); };
  }

  Supervisor supervisor{config, cores};
  Duration served{};
  eal.run(loops, [&] {
    const std::jthread link_watch = watch_link(port.number());
    served = supervisor.run(wait_for_stop_signal);
  });
  supervisor.log_ledger();
  const PortCounters counters = port.counters();
  spdlog::info("margay_port_missed_total {}", counters.missed);
  spdlog::info("margay_port_no_mbuf_total {}", counters.no_mbuf);
  spdlog::info("margay_mbufs_in_use {}", counters.mbufs_in_use);
  spdlog::info("margay_serving_seconds {:.6f}", seconds(served));
}

}  // namespace margay::nf
