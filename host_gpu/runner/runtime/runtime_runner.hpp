#pragma once

#include "runner/runner.hpp"
#include "runner/runtime/messages.hpp"
#include "runner/runtime/process.hpp"

namespace margay::host {

/// Serves a model with ONNX Runtime, in a process of its own: the runtime's CUDA provider makes calls that
/// wait for every kernel of their process, and a resident one never ends.
class RuntimeRunner final : public Runner {
 public:
  RuntimeRunner(const config::Config& config, const config::Host& host, const config::Service& service,
                const Device& device);

  [[nodiscard]] ring::Shape shape() const override { return loaded_.shape; }
  [[nodiscard]] std::optional<std::uint32_t> usual_body() const override { return loaded_.usual_body; }
  [[nodiscard]] model::Description description() const override {
    return model::parse_description(loaded_.description);
  }
  [[nodiscard]] PathArgs path_args() const override { return {}; }
  void add_worker(const WorkerMemory& memory) override;
  void start() override;

  std::optional<Fault> fault() override;
  bool join(Time deadline) override { return !started_ || process_.status_by(deadline).has_value(); }

 private:
  void load(const runtime::Settings& settings);
  std::size_t share(const Region& region);

  std::string service_;
  runtime::Process process_;
  runtime::Loaded loaded_;
  runtime::Assignment assignment_;
  std::vector<const Region*> regions_;
  bool started_ = false;
};

}  // namespace margay::host
