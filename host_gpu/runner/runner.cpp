#include "runner/runner.hpp"

#include "runner/resident/resident_runner.hpp"
#include "runner/runtime/runtime_runner.hpp"

namespace margay::host {

std::unique_ptr<Runner> make_runner(const config::Config& config, const config::Host& host,
                                    const config::Service& service, Device& device) {
  if (config::names_model(service.kernel))
    return std::make_unique<RuntimeRunner>(config, host, service, device);
  return std::make_unique<ResidentRunner>(config, host, service, device);
}

}  // namespace margay::host
