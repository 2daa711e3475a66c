#include "edge/dpdk/eal.hpp"

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_launch.h>
#include <rte_lcore.h>
#include <rte_log.h>
#include <rte_memory.h>
#include <rte_pdump.h>
#include <spdlog/spdlog.h>

#include <csignal>
#include <future>

#include "base/errors.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "edge/dpdk/claim.hpp"

namespace margay::nf {
namespace {

/// This cannot wait for EAL: merely probing a tap device that is in use changes its address, and closing it
/// takes its link down.
std::vector<FileDescriptor> claim_taps(const std::vector<std::string>& arguments) {
  constexpr std::string_view kKey = ",iface=";
  std::vector<FileDescriptor> claims;
  for (const std::string& argument : arguments) {
    const std::size_t key = argument.find(kKey, argument.find("net_tap"));
    if (key == std::string::npos) continue;
    const std::size_t begin = key + kKey.size();
    const std::string name = argument.substr(begin, argument.find(',', begin) - begin);
    std::optional<FileDescriptor> held = claim("tap/" + name);
    if (!held) {
      throw Error{
          "the tap device {} is in use by another margay-nf; stop that one, or name another with iface=",
          in_quotes(name)};
    }
    claims.push_back(std::move(*held));
  }
  return claims;
}

/// Goes by what rte_eal_init leaves in rte_errno.
[[noreturn]] void explain_failure(int code) {
  switch (code) {
    case EINVAL:
      throw UsageError{"EAL refused its arguments; its lines above say why"};
    case ENODEV:
      throw Error{"EAL cannot find a device or its driver; its lines above say which. Check -a and --vdev"};
    case EACCES:
    case ENOMEM:
      throw Error{
          "EAL has too few hugepages, or may not use them; run `margay doctor` for the command that reserves "
          "them, or do without: --no-huge -m 256"};
    case 0:  // It sets none when it cannot lock its run-time folder.
      throw Error{
          "EAL's run-time files seem to be in use by another DPDK process; stop that one, or give this one "
          "its own port and --file-prefix NAME"};
    default:
      throw Error{"cannot start DPDK: {}; its lines above say why", rte_strerror(code)};
  }
}

}  // namespace

Eal::Eal(std::vector<std::string> arguments)
    : arguments_{std::move(arguments)}, taps_{claim_taps(arguments_)} {
  // EAL pins this thread to the main lcore, and later threads would inherit that.
  sched_getaffinity(0, sizeof process_cpus_, &process_cpus_);
  rte_openlog_stream(stderr);                             // Or it also writes to syslog, and waits for that.
  rte_log_set_level(RTE_LOGTYPE_USER1, RTE_LOG_WARNING);  // Or ip_frag announces each of its tables.
  std::vector<char*> pointers;
  for (std::string& argument : arguments_) pointers.push_back(argument.data());
  pointers.push_back(nullptr);

  const int count = static_cast<int>(arguments_.size());
  const int used = rte_eal_init(count, pointers.data());
  if (used < 0) explain_failure(rte_errno);
  if (used + 1 < count) {
    rte_eal_cleanup();
    throw UsageError{"EAL does not take the argument {}",
                     in_quotes(pointers[static_cast<std::size_t>(used) + 1])};
  }
  // dpdk-dumpcap joins as a secondary process, which only hugepages allow. Until then this costs no time.
  if (rte_eal_has_hugepages() != 0 && rte_pdump_init() != 0)
    spdlog::warn("dpdk-dumpcap will not work: {}", rte_strerror(rte_errno));
}

Eal::~Eal() {
  rte_pdump_uninit();
  rte_eal_cleanup();
}

unsigned Eal::lcore_of(const config::Group& group) {
  const unsigned wanted = group.lcore.value_or(rte_get_main_lcore());
  if (rte_lcore_is_enabled(wanted) != 0) return wanted;
  std::vector<unsigned> given;
  for (unsigned lcore = 0; lcore < RTE_MAX_LCORE; ++lcore) {
    if (rte_lcore_is_enabled(lcore) != 0) given.push_back(lcore);
  }
  throw UsageError{"{}: lcore {} is not one of EAL's ({}); add it to -l", group.where, wanted, listed(given)};
}

std::optional<unsigned> Eal::numa_node_of(unsigned lcore) {
  const unsigned node = rte_lcore_to_socket_id(lcore);
  return node == static_cast<unsigned>(SOCKET_ID_ANY) ? std::nullopt : std::optional{node};
}

void Eal::run(const std::map<unsigned, Loop>& loops, const std::function<void()>& control) const {
  cpu_set_t spare_cpus = process_cpus_;
  for (const auto& [lcore, loop] : loops) {
    const cpu_set_t taken = rte_lcore_cpuset(lcore);
    for (unsigned cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &taken)) CPU_CLR(cpu, &spare_cpus);
    }
  }
  if (CPU_COUNT(&spare_cpus) == 0) spare_cpus = process_cpus_;
  write_log_on(spare_cpus);

  struct Job {
    const std::map<unsigned, Loop>& loops;
    std::stop_source stop;
  } job{loops, {}};
  std::future<void> controller = std::async(std::launch::async, [&] {
    const std::unique_ptr<std::stop_source, decltype([](std::stop_source* stop) { stop->request_stop(); })>
        stopper{&job.stop};
    sched_setaffinity(0, sizeof spare_cpus, &spare_cpus);
    // A driver's signals, such as net_tap's for each frame, would stretch the control threads' waits.
    sigset_t driver_signals;
    sigemptyset(&driver_signals);
    for (int signal = SIGRTMIN; signal <= SIGRTMAX; ++signal) sigaddset(&driver_signals, signal);
    pthread_sigmask(SIG_BLOCK, &driver_signals, nullptr);
    control();
  });
  rte_eal_mp_remote_launch(
      [](void* context) {
        const Job& mine = *static_cast<const Job*>(context);
        const auto found = mine.loops.find(rte_lcore_id());
        if (found != mine.loops.end()) found->second(mine.stop.get_token());
        return 0;
      },
      &job, CALL_MAIN);
  controller.wait();
  rte_eal_mp_wait_lcore();
  controller.get();
}

}  // namespace margay::nf
