// margay-nf's loop and control plane with UDP sockets on 127.0.0.1 in place of DPDK, for machines that have
// a GPU and nothing else. Usage: socket-nf CONFIG

#include "base/program.hpp"
#include "config/reader.hpp"
#include "group/group.hpp"
#include "supervisor.hpp"
#include "support/socket_edge.hpp"

int main(int argc, char** argv) {
  using namespace margay;
  return run_program("socket-nf", [&] {
    if (argc != 2) throw UsageError{"usage: socket-nf CONFIG"};
    const config::Config config = config::read_file(argv[1]);
    if (config.groups.size() != 1) throw UsageError{"socket-nf runs one group"};
    hold_stop_signals();
    testing::SocketEdge edge{config};
    nf::Group group{config, config.groups.front(), edge};
    nf::Supervisor supervisor{config, {&group}};
    {
      const std::jthread lcore{[&](const std::stop_token& stop) { group.run(config.idle, stop); }};
      supervisor.run(wait_for_stop_signal);
    }
    supervisor.log_ledger();
    return 0;
  });
}
