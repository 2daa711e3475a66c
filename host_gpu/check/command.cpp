#include "check/command.hpp"

#include <spdlog/spdlog.h>
#include <nlohmann/json.hpp>

#include <cstdio>
#include <cstring>
#include <future>

#include "base/text.hpp"
#include "choose_host.hpp"
#include "control/session.hpp"
#include "device/cpu/crash_watch.hpp"
#include "link/verbs_export.hpp"
#include "workers/workers.hpp"

namespace margay::host {
namespace {

struct Loaded {
  std::string host;
  bool on_gpu = false;
  std::size_t services = 0;
  std::size_t workers = 0;
  std::uint64_t ring_bytes = 0;                      ///< For each DPU.
  std::map<std::string, PathArgs> path_args{};       ///< By service.
  nlohmann::json models = nlohmann::json::object();  ///< By service.
};

/// Looks without binding or connecting, since a running host may have the socket.
void check_socket_path(const config::Host& host) {
  if (config::names_abstract_socket(host.socket_path)) return;
  const auto refusal = [&](const std::string& cause) {
    return UsageError{
        "{}: could not listen on {}: {}; `endpoint` must name a socket in a folder that this user can write",
        host.where, control::endpoint_text(host), cause};
  };
  const std::filesystem::path folder = host.socket_path.parent_path() / ".";
  if (access(folder.c_str(), W_OK | X_OK) != 0) throw refusal(errno_text());
  const std::filesystem::file_status file = std::filesystem::symlink_status(host.socket_path);
  if (exists(file) && !is_socket(file)) throw refusal("another kind of file is there");
}

void check_endpoint(const config::Host& host) {
  if (host.link == config::LinkKind::kShm) return check_socket_path(host);
  // It listens on a port that Linux chooses, and not on the endpoint's.
  std::vector<Mapping> mappings;
  const VerbsExport trial{host, map_host_region(1, mappings), 1};
}

void start_and_stop(const config::Config& config, std::size_t host_index) {
  const config::Host& host = config.hosts[host_index];
  Workers workers{config, host_index, open_device(host, config.idle)};
  if (host.link == config::LinkKind::kVerbs) const VerbsExport trial{host, workers.first_region(), 1};
  workers.stop();
}

Loaded load(const CheckOptions& options) {
  config::Config config = read_config(options.config_file, options.folder);
  const std::size_t host_index = choose_host(config, options.host_name);
  config::Host& host = config.hosts[host_index];
  if (options.kernels_only && host.backend == config::Backend::kCuda) host.backend = config::Backend::kAuto;

  const std::unique_ptr<Device> device = open_device_for_set_up(host, config.idle);
  const Services services{config, host_index, *device};
  Loaded loaded{host.name, device->on_gpu(), services.runners.size(),
                services.workers.size() * host.max_dpus};
  for (const auto& [index, rings] : services.workers) {
    loaded.ring_bytes += rings.bytes() + rings.slots_bytes();
    const config::Service& service = config.services[index];
    if (!config::names_model(service.kernel)) continue;
    const Runner& runner = *services.runners.at(index);
    const std::uint32_t body = runner.usual_body().value_or(rings.shape.max_body);
    // A worker holds only a few wide requests, so it takes several to fill a batch.
    const bool wide = rings.shape.is_wide(body) && runner.description().batched;
    loaded.models[service.name] = {
        {"description", nlohmann::json::parse(to_json(runner.description()))},
        {"notes", runner.notes()},
        {"max_request", service.header_bytes + body},
        {"workers_for_a_batch", wide ? (rings.shape.max_batch - 1) / ring::kBatchesPerWorker + 1 : 1},
        {"worker_bytes", rings.bytes()}};
  }
  for (const auto& [service, runner] : services.runners)
    loaded.path_args[config.services[service].name] = runner->path_args();
  if (options.kernels_only) return loaded;

  control::read_key(host);
  check_endpoint(host);
  if (options.start_workers) start_and_stop(config, host_index);
  return loaded;
}

/// A kernel's constructor is the user's code, and may crash or call `exit`. Either is a mistake to report.
Loaded load_on_watched_thread(const CheckOptions& options) {
  static Crash crash;  // A thread that has crashed outlives this call.
  std::packaged_task<Loaded()> task{[&] {
    CrashWatch watch{crash};
    watch.now_running(options.config_file);
    return load(options);
  }};
  std::future<Loaded> loaded = task.get_future();
  std::thread thread{std::move(task)};
  while (loaded.wait_for(std::chrono::milliseconds{10}) != std::future_status::ready) {
    if (crash.service == nullptr) continue;
    thread.detach();
    throw Error{
        "a kernel crashed while it was loaded or set up: {}; find the place with gdb and `margay-host try`",
        strsignal(crash.signal)};
  }
  thread.join();
  return loaded.get();
}

/// Sends what kernels print to standard error, so that it cannot spoil the report.
class DivertedOutput {
 public:
  DivertedOutput() { checked(dup2(STDERR_FILENO, STDOUT_FILENO), "divert standard output"); }

  void print(const std::string& report) const {
    checked(dprintf(original_.get(), "%s\n", report.c_str()), "write the report");
  }

 private:
  FileDescriptor original_{checked(dup(STDOUT_FILENO), "copy standard output")};
};

std::string as_json(const nlohmann::json& report) {
  return report.dump(2, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

bool check_host(const CheckOptions& options) {
  if (options.json && spdlog::get_level() < spdlog::level::warn) spdlog::set_level(spdlog::level::warn);
  const DivertedOutput output;
  Loaded loaded;
  try {
    loaded = load_on_watched_thread(options);
  } catch (const std::exception& error) {
    if (options.json) {
      output.print(as_json({{"error", error.what()}}));
    } else {
      spdlog::error("{}", error.what());
    }
    return false;
  }

  const char* backend = loaded.on_gpu ? "cuda" : "cpu";
  if (options.json) {
    output.print(as_json({{"error", nullptr},
                          {"backend", backend},
                          {"ring_bytes", loaded.ring_bytes},
                          {"path_args", loaded.path_args},
                          {"models", loaded.models}}));
    return true;
  }
  output.print(fmt::format("host {}: {} service(s) set up on the {} backend, for {} worker(s)", loaded.host,
                           loaded.services, backend, loaded.workers));
  if (loaded.on_gpu && !options.start_workers) {
    output.print(
        "The GPU was not opened. --start-workers shows whether the kernels are built for it, and fit.");
  }
  return true;
}

}  // namespace margay::host
