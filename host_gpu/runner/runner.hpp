#pragma once

#include <functional>

#include "device/device.hpp"
#include "model/description.hpp"
#include "plugin/arguments.hpp"
#include "plugin/extensions.hpp"
#include "ring/layout.hpp"

namespace margay::host {

/// Where one worker finds its rings and its orders. The regions last as long as the runner.
struct WorkerMemory {
  const Region& region;
  ring::WorkerLayout rings;
  const Region& mailboxes;  ///< An array of detail::Mailbox, in host memory.
  std::size_t mailbox = 0;
};

/// What serves one service's workers. The rest of the host knows a worker only by its rings and its mailbox,
/// so any runner will do whose workers follow the ring format and obey their mailboxes.
///
/// A host makes every runner, adds every worker, starts every runner, and then launches its device.
class Runner {
 public:
  virtual ~Runner() = default;

  /// What the service takes and gives, from which its rings are sized.
  [[nodiscard]] virtual ring::Shape shape() const = 0;
  /// The size of nearly every body, if that is less than the shape's largest and is known.
  [[nodiscard]] virtual std::optional<std::uint32_t> usual_body() const { return std::nullopt; }
  [[nodiscard]] virtual model::Description description() const = 0;
  /// The service's `args` that are paths, made absolute.
  [[nodiscard]] virtual PathArgs path_args() const = 0;
  /// How a model is served and why, in sentences that follow the service's name.
  [[nodiscard]] virtual std::vector<std::string> notes() const = 0;
  /// Whether its workers are a process, which cannot read a GPU's memory.
  [[nodiscard]] virtual bool needs_host_memory() const { return false; }
  /// If its workers can serve express slots, the body that those must at least hold to be of use.
  [[nodiscard]] virtual std::optional<std::uint32_t> express_body() const { return std::nullopt; }
  /// Whether its workers keep anything between requests that a new connection clears.
  [[nodiscard]] virtual bool has_state() const { return false; }
  [[nodiscard]] virtual KernelCounters counters() const { return {}; }
  /// Those that it asks, by their numbers.
  [[nodiscard]] virtual std::map<std::uint32_t, std::string> peers() const { return {}; }
  virtual void add_worker(const WorkerMemory& memory) = 0;
  /// The workers must run by the time that the device has been launched.
  virtual void start() = 0;

  /// Why the workers can no longer run, if they cannot. Never waits for them.
  virtual std::optional<Fault> fault() = 0;
  /// Waits for workers that were told to exit. False if some still run at the deadline.
  virtual bool join(Time deadline) = 0;
};

/// By index into Config::services.
using Runners = std::map<std::size_t, std::unique_ptr<Runner>>;

/// Is told of each service before any of its code or files is touched.
using OnSetUp = std::function<void(const config::Service&)>;

/// Loads and sets up what each service's `kernel` names. A refusal is a UsageError that names the service.
Runners make_runners(const config::Config& config, const config::Host& host,
                     const std::set<std::size_t>& services, Device& device, const OnSetUp& on_set_up);

}  // namespace margay::host
