#include "doctor/command.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "config/reader.hpp"
#include "config/scalars.hpp"
#include "doctor/checks/needs.hpp"
#include "doctor/checks/roles.hpp"
#include "doctor/facts/read.hpp"
#include "doctor/print.hpp"

namespace margay::doctor {
namespace {

std::vector<std::size_t> choose_hosts(const config::Config& config, const Options& options) {
  if (options.dpu && !options.host) return {};
  const std::string name = options.host.value_or("");
  std::vector<std::size_t> chosen;
  std::vector<std::string> names;
  for (const config::Host& host : config.hosts) {
    if (name.empty() || host.name == name) chosen.push_back(names.size());
    names.push_back(host.name);
  }
  if (chosen.empty()) {
    throw UsageError{"the config has no host {}; give --host one of {}", in_quotes(name), listed(names)};
  }
  return chosen;
}

/// False where a finding about the GPU already tells why the kernels cannot be loaded.
bool can_load_kernels(const config::Host& host, const Probe& probe) {
  if (host.backend == config::Backend::kCpu) return true;
  return !probe.failure && (probe.report.gpus.empty() || host.device < probe.report.gpus.size());
}

Facts gather(const config::Config& config, const Options& options, const std::vector<std::size_t>& hosts) {
  const Duration probe_timeout = config::time_option("--probe-timeout", options.probe_timeout);
  const Tree tree{options.root};
  Facts facts;
  for (const config::Host& host : config.hosts) facts.keys.push_back(read_key(host));
  facts.hugepages = read_hugepages(tree);
  facts.lockable_bytes = read_lockable_bytes(tree);
  facts.cpus = read_cpus(tree);
  facts.kernel = read_kernel(tree);
  if (config.network.stack == config::Stack::kLinux) facts.sockets = read_sockets(tree);
  facts.rdma = read_rdma(tree);
  if (std::ranges::any_of(
          hosts, [&](std::size_t host) { return config.hosts[host].backend != config::Backend::kCpu; })) {
    facts.probe = run_probe(options.margay_host, probe_timeout);
    for (const probe::Gpu& gpu : facts.probe.report.gpus) {
      facts.gpu_slots.push_back(read_pci_device(tree, Path{"sys/bus/pci/devices"} / gpu.pci_address));
      facts.gpu_users.push_back(read_gpu_users(gpu, probe_timeout));
    }
  }
  facts.service_kernels.resize(config.hosts.size());
  for (const std::size_t index : hosts) {
    const config::Host& host = config.hosts[index];
    if (workers_on(config, index) == 0 || !can_load_kernels(host, facts.probe)) continue;
    facts.service_kernels[index] =
        load_kernels(options.margay_host, options.config_file, host, probe_timeout);
  }
  return facts;
}

}  // namespace

bool run(const Options& options) {
  const config::Config config = config::read_file(options.config_file);
  const std::vector<std::size_t> hosts = choose_hosts(config, options);
  const Facts facts = gather(config, options, hosts);

  std::vector<Role> roles;
  if (options.dpu || !options.host) roles.push_back(examine_dpu(config, facts));
  for (const std::size_t host : hosts) roles.push_back(examine_host(config, host, facts));
  (options.json ? print_json : print_text)(roles);
  return count(roles, Status::kFail) == 0;
}

}  // namespace margay::doctor
