#include <fmt/core.h>

#include "doctor/checks/checks.hpp"

namespace margay::doctor {
namespace {

/// "1-3,8", as the kernel's command line and EAL take it.
std::string cpu_list(const std::set<unsigned>& cpus) {
  std::string text;
  for (const unsigned cpu : cpus) {
    if (!cpus.contains(cpu - 1)) {
      text += fmt::format("{}{}", text.empty() ? "" : ",", cpu);
    } else if (!cpus.contains(cpu + 1)) {
      text += fmt::format("-{}", cpu);
    }
  }
  return text;
}

std::string how_to_isolate(std::set<unsigned> wanted, const Cpus& cpus) {
  // The kernel keeps time and takes stray interrupts on the CPU that it booted on.
  if (wanted.contains(0))
    return "keep lcores off CPU 0, then boot with `isolcpus=LIST nohz_full=LIST` for theirs";
  wanted.insert(cpus.isolated.begin(), cpus.isolated.end());
  return fmt::format("boot with `isolcpus={0} nohz_full={0}`", cpu_list(wanted));
}

Verdict unknown_cpus() {
  return warn("cannot read `online` and `isolated` in /sys/devices/system/cpu",
              "look for isolcpus with `cat /proc/cmdline`");
}

Verdict check_main_lcore(const Cpus& cpus) {
  if (cpus.isolated.empty()) {
    return warn("no CPU is isolated, so other tasks can delay the lcore",
                how_to_isolate({*cpus.online.rbegin()}, cpus));
  }
  return pass(fmt::format("isolated CPUs: {}; give margay-nf one with `-l`", cpu_list(cpus.isolated)));
}

}  // namespace

Verdict check_lcores(const std::optional<Cpus>& cpus, const std::vector<config::Group>& groups, Status lack) {
  if (!cpus) return unknown_cpus();
  std::set<unsigned> lcores;
  std::set<unsigned> absent;
  std::set<unsigned> shared;
  for (const config::Group& group : groups) {
    if (!group.lcore) return check_main_lcore(*cpus);
    lcores.insert(*group.lcore);
    if (!cpus->online.contains(*group.lcore)) absent.insert(*group.lcore);
    if (!cpus->isolated.contains(*group.lcore)) shared.insert(*group.lcore);
  }
  if (!absent.empty()) {
    return {lack, fmt::format("no CPU for lcore {}; online are {}", cpu_list(absent), cpu_list(cpus->online)),
            "change `lcore` in `groups`, or map lcores to CPUs with margay-nf's `--lcores`"};
  }
  if (!shared.empty()) {
    return warn(fmt::format("other tasks can delay lcore {}: not isolated", cpu_list(shared)),
                how_to_isolate(lcores, *cpus));
  }
  return pass(fmt::format("every lcore's CPU is isolated: {}", cpu_list(lcores)));
}

Verdict check_group_cpus(const std::optional<Cpus>& cpus, const std::set<unsigned>& wanted) {
  if (!cpus) return unknown_cpus();
  std::set<unsigned> absent = wanted;
  std::erase_if(absent, [&](unsigned cpu) { return cpus->online.contains(cpu); });
  if (absent.empty()) return pass("every CPU that a group names is online: " + cpu_list(wanted));
  return fail(fmt::format("there is no CPU {}; online are {}", cpu_list(absent), cpu_list(cpus->online)),
              "change `lcore` in `groups`, or leave it out");
}

}  // namespace margay::doctor
