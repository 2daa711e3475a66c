#include "check/kernels.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "base/errors.hpp"
#include "base/local_addresses.hpp"
#include "doctor/checks/built_ins.hpp"
#include "doctor/checks/needs.hpp"
#include "doctor/facts/read.hpp"

namespace margay::check {
namespace {

/// Weights may be large, and whoever waits can give up sooner.
constexpr Duration kLoadLimit = std::chrono::minutes{10};

bool runs_here(const config::Host& host) {
  return host.link == config::LinkKind::kShm ||
         std::ranges::any_of(local_addresses(), [&](const LocalAddress& own) {
           return own.network.address == host.address.address;
         });
}

bool has_plug_ins_or_args(const config::Config& config, std::size_t host) {
  for (const config::Group& group : config.groups) {
    for (const config::Rings& rings : group.rings) {
      const config::Service& service = config.services[rings.service];
      if (rings.host == host && (config::names_file(service.kernel) || !service.args.empty())) return true;
    }
  }
  return false;
}

doctor::LoadedKernels load(const config::Host& host, const Options& options) {
  if (!options.file_only && runs_here(host))
    return doctor::load_kernels(options.margay_host, options.config_file, host, kLoadLimit);
  doctor::LoadedKernels kernels;
  kernels.obstacle =
      options.file_only ? "--file-only was given" : "its endpoint is not an address of this machine";
  return kernels;
}

}  // namespace

std::vector<doctor::LoadedKernels> check_kernels(const config::Config& config, const Options& options) {
  if (const auto mistake = doctor::unknown_built_in(config)) throw UsageError{"{}", *mistake};

  std::vector<doctor::LoadedKernels> all(config.hosts.size());
  for (std::size_t index = 0; index < config.hosts.size(); ++index) {
    if (doctor::workers_on(config, index) == 0) continue;
    const config::Host& host = config.hosts[index];
    const doctor::LoadedKernels& kernels = all[index] = load(host, options);
    if (kernels.mistake) {
      throw UsageError{"{}\nIf host {} is to run on another machine, check with --file-only here.",
                       *kernels.mistake, host.name};
    }
    if (kernels.obstacle && !options.file_only && has_plug_ins_or_args(config, index)) {
      spdlog::warn(
          "the plug-ins, weights and `args` of host {0} were not checked; run `margay-host check FILE --name "
          "{0}` "
          "on its machine",
          host.name);
    }
  }
  return all;
}

}  // namespace margay::check
