#include "check/eal_line.hpp"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>

#include "config/scalars.hpp"
#include "doctor/checks/needs.hpp"

namespace margay::check {
namespace {

std::string command(const std::string& eal_arguments, const std::string& config_file) {
  return fmt::format("margay-nf {} -- --config {}", eal_arguments, shell_word(config_file));
}

/// What makes EAL open a port that the config names. A number counts among all the devices that it finds.
std::string device_arguments(const std::string& port) {
  if (config::parse_integer(port)) return "";
  if (port.starts_with("net_")) return " --no-pci --vdev " + shell_word(port);
  if (port.starts_with("mlx5_core.sf.")) return " --no-pci -a " + shell_word("auxiliary:" + port);
  return " -a " + shell_word(port);
}

std::vector<unsigned> usable_cpus() {
  cpu_set_t set{};
  if (sched_getaffinity(0, sizeof set, &set) != 0) return {0};
  std::vector<unsigned> cpus;
  for (unsigned cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set)) cpus.push_back(cpu);
  }
  return cpus;
}

}  // namespace

std::string shell_word(const std::string& text) {
  constexpr std::string_view kPlain = "abcdefghijklmnopqrstuvwxyz0123456789_-./:";
  if (config::lower_case(text).find_first_not_of(kPlain) == std::string::npos) return text;
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? "'\\''" : std::string{letter};
  return word + "'";
}

std::string serving_line(const config::Config& config, const std::string& config_file) {
  std::string lcores;
  for (const config::Group& group : config.groups) {
    lcores += fmt::format("{}{}", lcores.empty() ? "" : ",", group.lcore.value_or(0));
  }
  return command(fmt::format("-l {} --in-memory{}", lcores, device_arguments(config.network.port)),
                 config_file);
}

std::optional<std::string> trial_line(const config::Config& config, const std::string& config_file) {
  const config::Network& network = config.network;
  const bool steers =
      std::ranges::any_of(config.groups, [](const config::Group& group) { return !group.udp_ports.empty(); });
  if (steers || network.isolate == config::Isolate::kOn || network.mtu > 1500 || network.port != "0") {
    return std::nullopt;
  }

  const std::vector<unsigned> cpus = usable_cpus();
  std::string lcores;
  for (const config::Group& group : config.groups) {
    lcores += fmt::format("{}{}@{}", lcores.empty() ? "" : ",", group.lcore.value_or(0),
                          cpus[group.queue % cpus.size()]);
  }
  // DPDK lets no mbuf cross a page, so each takes a whole small one.
  const std::uint64_t mebibytes = 2 * doctor::packet_bytes(config) / doctor::kMebibyte;
  return command(
      fmt::format(
          "--lcores {} --no-huge -m {} --no-pci --no-shconf --vdev net_af_packet0,iface=dpu,qpairs={}",
          lcores, mebibytes, config.groups.size()),
      config_file);
}

}  // namespace margay::check
