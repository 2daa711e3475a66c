#include "doctor/checks/roles.hpp"

#include <algorithm>

#include "doctor/checks/checks.hpp"
#include "doctor/checks/needs.hpp"

namespace margay::doctor {
namespace {

Status add(Role& role, const char* check, Verdict verdict, const config::Host* peer = nullptr) {
  role.findings.push_back({check, std::move(verdict), peer != nullptr ? peer->name : role.host});
  return role.findings.back().verdict.status;
}

/// False if there is no port to look at more closely.
bool examine_rdma_devices(Role& role, const Rdma& rdma) {
  return add(role, "rdma_devices", check_rdma_devices(rdma)) == Status::kPass;
}

const RdmaPort* examine_port(Role& role, const Rdma& rdma, const config::Host& host,
                             const PortChoice& choice) {
  add(role, "gid", choice.verdict, &host);
  if (choice.port == nullptr) return nullptr;
  add(role, "rdma_port", check_rdma_port(rdma, *choice.port, choice.interface), &host);
  if (!choice.port->infiniband) add(role, "path_mtu", check_path_mtu(rdma, choice.interface), &host);
  return choice.port;
}

/// False if the host's GPU is not there.
bool examine_gpu(Role& role, const config::Host& host, const Facts& facts) {
  // `auto` takes the CPU where there is no GPU.
  const Status lack = host.backend == config::Backend::kCuda ? Status::kFail : Status::kWarn;
  if (add(role, "driver", check_driver(facts.probe, facts.kernel, lack)) != Status::kPass) return false;
  add(role, "gpu", check_gpu(facts.probe.report, host.device, lack));
  if (host.device >= facts.probe.report.gpus.size()) return false;
  add(role, "gpu_sharing",
      check_gpu_sharing(facts.probe.report.gpus[host.device], facts.gpu_users[host.device]));
  return true;
}

/// What the host's kernels asked for where they were loaded, and otherwise an estimate.
std::uint64_t rings_for_a_dpu(const config::Config& config, std::size_t host_index, const Facts& facts) {
  return facts.service_kernels[host_index].ring_bytes.value_or(ring_bytes(config, host_index));
}

void examine_kernels(Role& role, const LoadedKernels& kernels) {
  if (kernels.obstacle || kernels.mistake || kernels.ring_bytes) add(role, "kernels", check_kernels(kernels));
}

void examine_gpudirect(Role& role, const config::Host& host, const Facts& facts, const RdmaPort* port,
                       std::uint64_t rings) {
  const probe::Gpu& gpu = facts.probe.report.gpus[host.device];
  const std::optional<PciDevice>& slot = facts.gpu_slots[host.device];
  add(role, "gpudirect", check_gpudirect(gpu, facts.kernel));
  add(role, "write_ordering", check_write_ordering(gpu, host.rdma.flush));
  add(role, "bar1", check_bar1(slot, rings));
  if (port == nullptr) return;
  add(role, "pcie", check_pcie(slot, *port));
  if (slot && port->pci) add(role, "iommu", check_iommu(*slot, *port->pci));
}

/// mlx5 keeps the MTU of the interface that it shares, and its mbufs must hold such a frame. Zero if no RDMA
/// NIC has one of the addresses.
unsigned shared_mtu(const config::Network& network, const Rdma& rdma) {
  std::uint64_t most = 0;
  for (const RdmaPort& port : rdma.ports) {
    for (const Gid& gid : port.gids) {
      if (port.pci && network.lists(IpAddress::v4(gid.address)) && rdma.mtus.contains(gid.interface))
        most = std::max(most, rdma.mtus.at(gid.interface));
    }
  }
  return static_cast<unsigned>(std::min<std::uint64_t>(most, UINT16_MAX));
}

void examine_linux_stack(Role& role, const config::Config& config, const Facts& facts) {
  add(role, "addresses", check_addresses(facts.sockets, config.network));
  add(role, "socket_buffers", check_socket_buffers(facts.sockets));
  std::set<unsigned> cpus;
  for (const config::Group& group : config.groups) {
    if (group.lcore) cpus.insert(*group.lcore);
  }
  if (!cpus.empty()) add(role, "lcores", check_group_cpus(facts.cpus, cpus));
}

}  // namespace

Role examine_dpu(const config::Config& config, const Facts& facts) {
  std::vector<const config::Host*> verbs_hosts;
  std::uint64_t mirrors = 0;
  for (std::size_t index = 0; index < config.hosts.size(); ++index) {
    if (config.hosts[index].link != config::LinkKind::kVerbs) continue;
    verbs_hosts.push_back(&config.hosts[index]);
    mirrors += rings_for_a_dpu(config, index, facts);
  }
  // EAL's arguments are not in the config. With no RDMA NIC in use this is a trial, which can do with
  // --no-huge and lcores that share CPUs.
  const bool has_nic =
      std::ranges::any_of(facts.rdma.ports, [](const RdmaPort& port) { return port.pci.has_value(); });
  const Status lack = has_nic && !verbs_hosts.empty() ? Status::kFail : Status::kWarn;

  Role role;
  const bool uses_dpdk = config.network.stack == config::Stack::kDpdk;
  const std::uint64_t packets = packet_bytes(config, shared_mtu(config.network, facts.rdma));
  if (uses_dpdk) {
    add(role, "hugepages", check_hugepages(facts.hugepages, packets, lack));
    add(role, "lcores", check_lcores(facts.cpus, config.groups, lack));
  } else {
    examine_linux_stack(role, config, facts);
  }
  for (std::size_t index = 0; index < config.hosts.size(); ++index) {
    if (const auto& key = facts.keys[index]) add(role, "key_file", check_key(*key), &config.hosts[index]);
  }
  add(role, "kernel_names", check_kernel_names(config));
  const bool has_rdma_clients = std::ranges::any_of(
      config.services, [](const config::Service& service) { return service.rdma_port.has_value(); });
  if (verbs_hosts.empty() && !has_rdma_clients) return role;

  add(role, "memlock", check_memlock(facts.lockable_bytes, mirrors, uses_dpdk && has_nic ? packets : 0));
  if (!examine_rdma_devices(role, facts.rdma)) return role;
  for (const config::Host* host : verbs_hosts) {
    examine_port(role, facts.rdma, *host, check_gid_to_reach(facts.rdma, host->address.address.as_v4()));
  }
  return role;
}

Role examine_host(const config::Config& config, std::size_t host_index, const Facts& facts) {
  const config::Host& host = config.hosts[host_index];
  Role role{host.name, {}};
  if (const auto& key = facts.keys[host_index]) add(role, "key_file", check_key(*key));
  const bool wants_gpu = host.backend != config::Backend::kCpu;
  const bool has_gpu = wants_gpu && examine_gpu(role, host, facts);
  examine_kernels(role, facts.service_kernels[host_index]);
  if (host.link != config::LinkKind::kVerbs) return role;

  const bool rings_in_gpu = wants_gpu && host.rdma.rings_in == config::RingsIn::kGpu;
  const std::uint64_t rings = host.max_dpus * rings_for_a_dpu(config, host_index, facts);
  add(role, "memlock", check_memlock(facts.lockable_bytes, rings_in_gpu ? 0 : rings, 0));
  const RdmaPort* port = nullptr;
  if (examine_rdma_devices(role, facts.rdma)) {
    port =
        examine_port(role, facts.rdma, host, check_gid_to_listen(facts.rdma, host.address.address.as_v4()));
  }
  if (has_gpu && rings_in_gpu) examine_gpudirect(role, host, facts, port, rings);
  return role;
}

}  // namespace margay::doctor
