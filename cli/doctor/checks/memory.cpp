#include <fmt/core.h>

#include "doctor/checks/checks.hpp"
#include "doctor/checks/needs.hpp"

namespace margay::doctor {
namespace {

/// Queue pairs and completion queues are pinned too.
constexpr std::uint64_t kQueueBytes = 4 * kMebibyte;

}  // namespace

Verdict check_hugepages(const Hugepages& hugepages, std::uint64_t needed_bytes, Status lack) {
  if (hugepages.pools.empty()) {
    return warn("cannot read any pool in /sys/kernel/mm/hugepages",
                "use a kernel with CONFIG_HUGETLBFS, or give margay-nf `--no-huge`");
  }
  std::uint64_t available = 0;
  for (const HugepagePool& pool : hugepages.pools) available += pool.available * pool.page_bytes;
  const std::string found =
      fmt::format("{} free; margay-nf needs about {}", size_text(available), size_text(needed_bytes));

  if (available < needed_bytes) {
    const HugepagePool& pool = hugepages.pools.front();
    if (hugepages.owned_by_doca) {
      // It adds up what each application has asked for, and undoes any other change.
      return {lack, found,
              fmt::format("`sudo doca-hugepages config --force --app margay --size {} --num {} && sudo "
                          "doca-hugepages reload`",
                          pool.page_bytes / 1024, (needed_bytes - 1) / pool.page_bytes + 1)};
    }
    const std::uint64_t more = (needed_bytes - available - 1) / pool.page_bytes + 1;
    return {lack, found,
            fmt::format("`echo {} | sudo tee /sys/kernel/mm/hugepages/hugepages-{}kB/nr_hugepages`, or give "
                        "margay-nf `--no-huge`",
                        pool.pages + more, pool.page_bytes / 1024)};
  }
  if (!hugepages.mounted) {
    return warn(
        found + ", but no hugetlbfs is mounted",
        "`sudo mount -t hugetlbfs -o X-mount.mkdir none /dev/hugepages`, or give margay-nf `--in-memory`");
  }
  return pass(found);
}

Verdict check_memlock(std::optional<std::uint64_t> lockable_bytes, std::uint64_t ring_bytes,
                      std::uint64_t other_bytes) {
  const char* const remedy =
      "`sudo prlimit --memlock=unlimited --pid $$` for this shell, or LimitMEMLOCK=infinity in a systemd "
      "unit";
  if (!lockable_bytes) return warn("cannot read the limit in /proc/self/limits", remedy);
  if (*lockable_bytes == kUnlimited) return pass("this user may lock any amount of memory");

  const std::string limit = "the limit is " + size_text(*lockable_bytes);
  if (*lockable_bytes < ring_bytes) {
    return fail(fmt::format("{}, and the rings alone take about {}", limit, size_text(ring_bytes)), remedy);
  }
  const std::uint64_t wanted = ring_bytes + other_bytes + kQueueBytes;
  const std::string found = fmt::format("{}, and about {} may be locked", limit, size_text(wanted));
  return *lockable_bytes < wanted ? warn(found, remedy) : pass(found);
}

}  // namespace margay::doctor
