#pragma once

#include "plugin/instance.hpp"
#include "runner/runner.hpp"

namespace margay::runtime {
struct Planned;
}

namespace margay::host {

/// Serves with a built-in kernel or a plug-in, whose workers poll their rings on the host's device.
class ResidentRunner final : public Runner {
 public:
  ResidentRunner(const config::Config& config, const config::Host& host, const config::Service& service,
                 Device& device);
  /// For a model, with the kernel that walks its plan.
  ResidentRunner(const config::Config& config, const config::Host& host, const config::Service& service,
                 Device& device, const detail::KernelTable& kernel, const runtime::Planned& model);

  [[nodiscard]] ring::Shape shape() const override { return instance_.shape; }
  [[nodiscard]] std::optional<std::uint32_t> usual_body() const override { return usual_body_; }
  [[nodiscard]] model::Description description() const override { return description_; }
  [[nodiscard]] std::vector<std::string> notes() const override { return notes_; }
  [[nodiscard]] PathArgs path_args() const override { return instance_.path_args; }
  [[nodiscard]] std::optional<std::uint32_t> express_body() const override {
    if (!instance_.manners.allows_express) return std::nullopt;
    return usual_body_.value_or(instance_.manners.usual_body);
  }
  [[nodiscard]] bool has_state() const override {
    return instance_.needs.own_bytes > 0 && !description_.has_tensors();
  }
  [[nodiscard]] KernelCounters counters() const override { return instance_.counters; }
  [[nodiscard]] std::map<std::uint32_t, std::string> peers() const override { return instance_.peers; }
  void add_worker(const WorkerMemory& memory) override;
  void start() override;

  std::optional<Fault> fault() override { return loaded_ != nullptr ? loaded_->fault() : std::nullopt; }
  bool join(Time deadline) override { return loaded_ == nullptr || loaded_->join(deadline); }

 private:
  std::string service_;
  Idle idle_;
  Device& device_;
  Instance instance_;
  model::Description description_;
  std::optional<std::uint32_t> usual_body_;
  std::vector<std::string> notes_;
  std::vector<detail::WorkerSpec> specs_;
  LoadedKernel* loaded_ = nullptr;
};

}  // namespace margay::host
