#pragma once

#include "base/clock.hpp"
#include "doctor/facts/facts.hpp"
#include "doctor/facts/tree.hpp"

/// None of these throws on what a machine lacks or garbles.
#include <nlohmann/json_fwd.hpp>

namespace margay::doctor {

Hugepages read_hugepages(const Tree& tree);
/// How much memory this process may pin, or kUnlimited.
std::optional<std::uint64_t> read_lockable_bytes(const Tree& tree);
std::optional<Cpus> read_cpus(const Tree& tree);
Kernel read_kernel(const Tree& tree);
Sockets read_sockets(const Tree& tree);
std::optional<Key> read_key(const config::Host& host);
Rdma read_rdma(const Tree& tree);
/// The PCI function that a sysfs link leads to, or below which it ends, as a scalable function's does.
std::optional<PciDevice> read_pci_device(const Tree& tree, const Path& link);
/// With no `program`, it takes the margay-host beside this program or on PATH.
Probe run_probe(const std::string& program, Duration limit);
/// Asks nvidia-smi, since CUDA does not tell.
GpuUsers read_gpu_users(const probe::Gpu& gpu, Duration limit);
/// Has that margay-host load and set up the kernels that the file gives `host`.
LoadedKernels load_kernels(const std::string& program, const std::string& config_file,
                           const config::Host& host, Duration limit);

/// From what `margay-host check --json` prints.
std::vector<LoadedKernels::Model> models_in(const nlohmann::json& report);

}  // namespace margay::doctor
