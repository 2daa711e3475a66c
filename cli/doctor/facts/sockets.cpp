#include "config/scalars.hpp"
#include "doctor/facts/read.hpp"

namespace margay::doctor {
namespace {

/// A line such as "|-- 127.0.0.0" is followed by one for each of its routes, such as "/8 host LOCAL".
std::vector<IpNetwork> read_local_ipv4(const Tree& tree) {
  std::vector<IpNetwork> local;
  std::string address;
  for (const Words& row : tree.table("proc/net/fib_trie")) {
    if (row.size() == 2 && row[0] == "|--") address = row[1];
    if (row.size() < 3 || row[2] != "LOCAL") continue;
    if (const auto network = config::parse_network(address + row[0])) local.push_back(*network);
  }
  return local;
}

}  // namespace

Sockets read_sockets(const Tree& tree) {
  Sockets sockets;
  sockets.rmem_max = tree.number("proc/sys/net/core/rmem_max");
  sockets.wmem_max = tree.number("proc/sys/net/core/wmem_max");
  sockets.has_ipv6 = tree.has("proc/net/if_inet6");
  if (!tree.has("proc/net/fib_trie")) return sockets;

  std::vector<IpNetwork>& local = sockets.local.emplace(read_local_ipv4(tree));
  for (const Words& row : tree.table("proc/net/if_inet6")) {
    if (row.empty() || row[0].size() != 32) continue;
    const auto high = to_number(row[0].substr(0, 16), 16);
    const auto low = to_number(row[0].substr(16), 16);
    if (high && low) local.push_back({{*high, *low}, 128});
  }
  return sockets;
}

}  // namespace margay::doctor
