#include "probe/command.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "probe/survey.hpp"

namespace margay::host {
namespace {

using Json = nlohmann::json;

Json or_null(const std::optional<std::string>& text) { return text ? Json(*text) : Json(); }

void print_json(const probe::Report& report) {
  Json gpus = Json::array();
  for (const probe::Gpu& gpu : report.gpus) {
    gpus.push_back({{"name", gpu.name},
                    {"compute_capability", gpu.compute_capability},
                    {"pci_address", gpu.pci_address},
                    {"memory_bytes", gpu.memory_bytes},
                    {"multiprocessors", gpu.multiprocessors},
                    {"gpudirect_rdma", gpu.gpudirect_rdma},
                    {"dma_buf", gpu.dma_buf},
                    {"write_ordering", gpu.write_ordering},
                    {"watchdog", gpu.watchdog},
                    {"mps", gpu.mps},
                    {"mig", gpu.mig},
                    {"exclusive", gpu.exclusive}});
  }
  const Json document{{"runtime_version", or_null(report.runtime_version)},
                      {"driver_version", or_null(report.driver_version)},
                      {"why_no_gpu", or_null(report.why_no_gpu)},
                      {"gpus", gpus}};
  fmt::print("{}\n", document.dump(2, ' ', false, Json::error_handler_t::replace));
}

void print_text(const probe::Report& report) {
  const auto row = [](std::string_view label, std::string_view value) {
    fmt::print("{:<22}{}\n", label, value);
  };
  const auto yes_or_no = [](bool answer) { return answer ? "yes" : "no"; };
  row("CUDA runtime", report.runtime_version.value_or("none"));
  row("CUDA driver", report.driver_version.value_or("none"));
  if (report.why_no_gpu) row("no GPU", *report.why_no_gpu);
  for (std::size_t device = 0; device < report.gpus.size(); ++device) {
    const probe::Gpu& gpu = report.gpus[device];
    row(fmt::format("GPU {}", device), gpu.name);
    row("  compute capability", gpu.compute_capability);
    row("  PCI address", gpu.pci_address);
    row("  memory", fmt::format("{} MiB", gpu.memory_bytes >> 20U));
    row("  multiprocessors", std::to_string(gpu.multiprocessors));
    row("  GPUDirect RDMA", yes_or_no(gpu.gpudirect_rdma));
    row("  dma-buf", yes_or_no(gpu.dma_buf));
    row("  write ordering", gpu.write_ordering);
    row("  watchdog", yes_or_no(gpu.watchdog));
    row("  shared through MPS", yes_or_no(gpu.mps));
    row("  MIG slice", yes_or_no(gpu.mig));
    row("  exclusive mode", yes_or_no(gpu.exclusive));
  }
}

}  // namespace

void print_probe(bool as_json) { (as_json ? print_json : print_text)(survey_gpus()); }

}  // namespace margay::host
