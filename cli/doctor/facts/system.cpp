#include <linux/capability.h>

#include <algorithm>

#include "doctor/facts/read.hpp"

namespace margay::doctor {
namespace {

/// Above any kernel's NR_CPUS.
constexpr std::uint64_t kMaxCpu = 65535;

/// "0-3,8".
std::optional<std::set<unsigned>> read_cpu_list(const Tree& tree, const Path& file) {
  const std::optional<std::string> text = tree.text(file);
  if (!text) return std::nullopt;
  std::set<unsigned> cpus;
  for (const std::string& range : split(*text, ",")) {
    const std::size_t dash = range.find('-');
    const auto first = to_number(range.substr(0, dash));
    const auto last = dash == std::string::npos ? first : to_number(range.substr(dash + 1));
    if (!first || !last || *first > *last || *last > kMaxCpu) return std::nullopt;
    for (std::uint64_t cpu = *first; cpu <= *last; ++cpu) cpus.insert(static_cast<unsigned>(cpu));
  }
  return cpus;
}

/// The kernel honours CAP_IPC_LOCK only in the first user namespace, which maps every id to itself.
bool may_exceed_memlock(const Tree& tree) {
  const std::uint64_t capabilities = to_number(tree.field("proc/self/status", "CapEff:"), 16).value_or(0);
  const std::vector<Words> every_id{Words{"0", "0", "4294967295"}};
  return (capabilities >> CAP_IPC_LOCK & 1U) != 0 &&
         (!tree.has("proc/self/uid_map") || tree.table("proc/self/uid_map") == every_id);
}

}  // namespace

Hugepages read_hugepages(const Tree& tree) {
  const Path folder = "sys/kernel/mm/hugepages";
  Hugepages hugepages;
  for (const std::string& name : tree.names_in(folder)) {
    const Words parts = split(name, "-k");  // hugepages-2048kB
    const std::uint64_t page_bytes = parts.size() == 3 ? to_number(parts[1]).value_or(0) * 1024 : 0;
    const auto pages = tree.number(folder / name / "nr_hugepages");
    const auto unused = tree.number(folder / name / "free_hugepages");
    const auto promised = tree.number(folder / name / "resv_hugepages");
    if (page_bytes == 0 || !pages || !unused || !promised) continue;
    hugepages.pools.push_back({page_bytes, *pages, *unused - std::min(*unused, *promised)});
  }
  const std::uint64_t default_bytes =
      to_number(tree.field("proc/meminfo", "Hugepagesize:")).value_or(0) * 1024;
  std::ranges::sort(hugepages.pools, {}, [&](const HugepagePool& pool) {
    return pool.page_bytes == default_bytes ? 0 : pool.page_bytes;
  });
  hugepages.mounted = std::ranges::any_of(tree.table("proc/mounts"), [](const Words& mount) {
    return mount.size() > 2 && mount[2] == "hugetlbfs";
  });
  // mlnx-tools installs it on any machine, but only a BlueField runs it at boot. It refuses to run at all if
  // the kernel's command line has that word, even in transparent_hugepage.
  hugepages.owned_by_doca = tree.has("usr/sbin/doca-hugepages") && tree.has("etc/mlnx-release") &&
                            tree.text("proc/cmdline").value_or("").find("hugepage") == std::string::npos;
  return hugepages;
}

std::optional<std::uint64_t> read_lockable_bytes(const Tree& tree) {
  const std::string soft_limit = tree.field("proc/self/limits", "Max locked memory");
  if (soft_limit == "unlimited" || may_exceed_memlock(tree)) return kUnlimited;
  return to_number(soft_limit);
}

std::optional<Cpus> read_cpus(const Tree& tree) {
  const auto online = read_cpu_list(tree, "sys/devices/system/cpu/online");
  const auto isolated = read_cpu_list(tree, "sys/devices/system/cpu/isolated");
  if (!online || online->empty() || !isolated) return std::nullopt;
  return Cpus{*online, *isolated};
}

Kernel read_kernel(const Tree& tree) {
  Kernel kernel;
  const Words release = split(tree.text("proc/sys/kernel/osrelease").value_or(""), ".-+");
  if (release.size() >= 2 && to_number(release[0]) && to_number(release[1])) {
    kernel.version.emplace(static_cast<unsigned>(*to_number(release[0])),
                           static_cast<unsigned>(*to_number(release[1])));
  }
  kernel.nvidia_module = tree.text("sys/module/nvidia/version");
  // nv_mem is the same module under its older name.
  kernel.peermem =
      tree.has("sys/module/nvidia_peermem/version") || tree.has("sys/kernel/mm/memory_peers/nv_mem/version");
  return kernel;
}

}  // namespace margay::doctor
