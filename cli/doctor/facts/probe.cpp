#include <nlohmann/json.hpp>

#include "base/errors.hpp"
#include "doctor/child.hpp"
#include "doctor/facts/read.hpp"

namespace margay::doctor {
namespace {

using Json = nlohmann::json;

std::optional<std::string> unless_null(const Json& value) {
  if (value.is_null()) return std::nullopt;
  return value.get<std::string>();
}

probe::Report parse(const std::string& output) {
  const Json document = Json::parse(output);
  probe::Report report;
  report.runtime_version = unless_null(document.at("runtime_version"));
  report.driver_version = unless_null(document.at("driver_version"));
  report.why_no_gpu = unless_null(document.at("why_no_gpu"));
  for (const Json& entry : document.at("gpus").get_ref<const Json::array_t&>()) {
    probe::Gpu& gpu = report.gpus.emplace_back();
    entry.at("name").get_to(gpu.name);
    entry.at("compute_capability").get_to(gpu.compute_capability);
    entry.at("pci_address").get_to(gpu.pci_address);
    entry.at("memory_bytes").get_to(gpu.memory_bytes);
    entry.at("gpudirect_rdma").get_to(gpu.gpudirect_rdma);
    entry.at("dma_buf").get_to(gpu.dma_buf);
    entry.at("write_ordering").get_to(gpu.write_ordering);
    entry.at("watchdog").get_to(gpu.watchdog);
    // Release 0.1.0 does not report these.
    gpu.mps = entry.value("mps", false);
    gpu.mig = entry.value("mig", false);
    gpu.exclusive = entry.value("exclusive", false);
  }
  return report;
}

}  // namespace

Probe run_probe(const std::string& program, Duration limit) {
  Probe probe;
  probe.program = find_margay_host(program);
  try {
    const Exited child = run_child({probe.program, "probe", "--json"}, limit);
    if (child.status != 0) throw Error{"it exited with status {}", child.status};
    probe.report = parse(child.output);
  } catch (const Error& error) {
    probe.failure = error.what();
  } catch (const Json::exception&) {
    probe.failure = "its output is not a report that this version can read";
  }
  return probe;
}

}  // namespace margay::doctor
