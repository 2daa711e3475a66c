#include "doctor/command.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "config/reader.hpp"
#include "config/scalars.hpp"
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

Facts gather(const config::Config& config, const Options& options, bool with_gpus) {
  const Duration probe_timeout = config::time_option("--probe-timeout", options.probe_timeout);
  const Tree tree{options.root};
  Facts facts;
  for (const config::Host& host : config.hosts) facts.keys.push_back(read_key(host));
  facts.hugepages = read_hugepages(tree);
  facts.lockable_bytes = read_lockable_bytes(tree);
  facts.cpus = read_cpus(tree);
  facts.kernel = read_kernel(tree);
  facts.rdma = read_rdma(tree);
  if (with_gpus) {
    facts.probe = run_probe(options.margay_host, probe_timeout);
    for (const probe::Gpu& gpu : facts.probe.report.gpus) {
      facts.gpu_slots.push_back(read_pci_device(tree, Path{"sys/bus/pci/devices"} / gpu.pci_address));
    }
  }
  return facts;
}

}  // namespace

bool run(const Options& options) {
  const config::Config config = config::read_file(options.config_file);
  const std::vector<std::size_t> hosts = choose_hosts(config, options);
  const bool with_gpus = std::ranges::any_of(
      hosts, [&](std::size_t host) { return config.hosts[host].backend != config::Backend::kCpu; });
  const Facts facts = gather(config, options, with_gpus);

  std::vector<Role> roles;
  if (options.dpu || !options.host) roles.push_back(examine_dpu(config, facts));
  for (const std::size_t host : hosts) roles.push_back(examine_host(config, host, facts));
  (options.json ? print_json : print_text)(roles);
  return count(roles, Status::kFail) == 0;
}

}  // namespace margay::doctor
