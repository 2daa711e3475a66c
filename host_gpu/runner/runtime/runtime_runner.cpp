#include "runner/runtime/runtime_runner.hpp"

#include <spdlog/spdlog.h>

#include "base/cpus.hpp"
#include "base/errors.hpp"
#include "base/text.hpp"
#include "base/timeout_extension.hpp"
#include "config/fragments.hpp"
#include "config/scalars.hpp"
#include "runner/runtime/placement.hpp"

namespace margay::host {
namespace {

constexpr std::int64_t kMostThreads = 1024;

void require_runtime(const std::optional<std::string>& runner) {
  if (!runner || *runner == "auto" || *runner == "runtime") return;
  if (*runner == "resident")
    throw UsageError{"this version runs no model in a resident kernel; remove the argument \"runner\""};
  throw UsageError{"argument \"runner\": expected auto, resident or runtime, found {}", in_quotes(*runner)};
}

std::uint32_t read_max_reply(const std::optional<std::string>& text) {
  if (!text) return 0;
  const std::int64_t bytes = config::parse_size(*text).value_or(0);
  if (bytes < 1 || bytes > config::kMaxMessage)
    throw UsageError{"argument \"max_reply\": expected a size of up to 16MiB, found {}", in_quotes(*text)};
  return static_cast<std::uint32_t>(bytes);
}

runtime::Settings settings_for(const config::Config& config, const config::Host& host,
                               const config::Service& service, const Device& device) {
  using enum runtime::Independence;
  Arguments arguments{service, config.directory};
  require_runtime(arguments.text("runner"));
  const std::optional<bool> independent = arguments.boolean("independent_rows");
  const runtime::Placement placement =
      runtime::place(config, host, device.gpus_in_reach(),
                     {arguments.text("gpu"), arguments.boolean("share_gpu").value_or(false)});
  runtime::Settings settings{
      .service = service.name,
      .path = service.kernel,
      .outputs = arguments.text("outputs").value_or(""),
      .batch_dimension = arguments.text("batch_dimension").value_or(""),
      .independent_rows = !independent   ? kFindOut
                          : *independent ? kYes
                                         : kNo,
      .threads = static_cast<unsigned>(
          arguments.integer("threads", 1, kMostThreads).value_or(host.threads.value_or(usable_cpus()))),
      .gpu = placement.gpu,
      .needs_gpu = host.backend == config::Backend::kCuda,
      .idle = config.idle,
      .timeout_ns = service.timeout.count(),
      .batch = service.batch.value_or(0),
      .max_reply = read_max_reply(arguments.text("max_reply")),
      .header_bytes = service.header_bytes,
      .max_body = service.max_body(),
      .promised_body = config::promised_body(config.network, service),
      .takes_connections = service.takes_connections()};
  arguments.require_all_used();
  if (!placement.warning.empty()) spdlog::warn("service {}: {}", service.name, placement.warning);
  return settings;
}

}  // namespace

RuntimeRunner::RuntimeRunner(const config::Config& config, const config::Host& host,
                             const config::Service& service, const Device& device) try
    : service_{service.name} {
  load(settings_for(config, host, service, device));
  for (const std::string& warning : loaded_.warnings) spdlog::warn("service {}: {}", service_, warning);
  spdlog::info("service {} runs in {}", service_, loaded_.summary);
} catch (const UsageError& error) {
  throw UsageError{"{}: service {}: {}", service.where, service.name, error.what()};
}

void RuntimeRunner::load(const runtime::Settings& settings) {
  try {
    runtime::send(process_.stream(), settings);
    for (TimeoutExtension extension; !process_.stream().readable_by(Clock::now() + std::chrono::seconds{1});)
      extension.renew();
    loaded_ = runtime::receive<runtime::Loaded>(process_.stream());
  } catch (const Error&) {
    const std::optional<int> status = process_.status_by(Clock::now() + std::chrono::seconds{5});
    if (!status) throw;
    throw UsageError{"as it loaded the model, the runner {}", runtime::ending_text(*status)};
  }
  if (!loaded_.refusal.empty()) throw UsageError{"{}", loaded_.refusal};
}

std::size_t RuntimeRunner::share(const Region& region) {
  const auto index = static_cast<std::size_t>(std::ranges::find(regions_, &region) - regions_.begin());
  if (index == regions_.size()) {
    regions_.push_back(&region);
    assignment_.memory.push_back({region.bytes, reinterpret_cast<std::uintptr_t>(region.for_workers)});
  }
  return index;
}

void RuntimeRunner::add_worker(const WorkerMemory& memory) {
  assignment_.workers.push_back(
      {share(memory.region), memory.rings, share(memory.mailboxes), memory.mailbox});
}

void RuntimeRunner::start() {
  runtime::send(process_.stream(), assignment_);
  for (const Region* region : regions_) process_.stream().write_descriptor(region->memfd, runtime::never());
  started_ = true;
}

std::optional<Fault> RuntimeRunner::fault() {
  // It exits 0 only once its workers were told to.
  const int status = process_.status_by(Time::min()).value_or(0);
  if (status == 0) return std::nullopt;
  return Fault{service_, runtime::ending_text(status), ""};
}

}  // namespace margay::host
