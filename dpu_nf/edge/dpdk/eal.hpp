#pragma once

#include <sched.h>

#include <functional>
#include <map>
#include <stop_token>
#include <string>
#include <vector>

#include "base/handles.hpp"
#include "config/config.hpp"

namespace margay::nf {

/// DPDK's run-time environment and its lcores.
class Eal {
 public:
  /// `arguments` begins with the program's name.
  explicit Eal(std::vector<std::string> arguments);
  Eal(const Eal&) = delete;
  Eal& operator=(const Eal&) = delete;
  ~Eal();

  /// The group's lcore. Throws if EAL was not given it.
  [[nodiscard]] static unsigned lcore_of(const config::Group& group);
  /// None if the lcore's CPUs lie on several.
  [[nodiscard]] static std::optional<unsigned> numa_node_of(unsigned lcore);

  /// Runs each loop on its lcore, and `control` on a thread that keeps off their CPUs if there are others.
  /// The loops are told to stop when `control` ends; what it throws is thrown here.
  using Loop = std::function<void(const std::stop_token&)>;
  void run(const std::map<unsigned, Loop>& loops, const std::function<void()>& control) const;

 private:
  std::vector<std::string> arguments_;  ///< EAL keeps pointers into them.
  std::vector<FileDescriptor> taps_;
  cpu_set_t process_cpus_{};
};

}  // namespace margay::nf
