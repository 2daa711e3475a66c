#pragma once

#include "doctor/facts/facts.hpp"
#include "doctor/finding.hpp"

/// Each check is a pure function of facts and the config. `lack` is the status of a shortcoming that only
/// some setups can run with.
namespace margay::doctor {

Verdict check_key(const Key& key);
Verdict check_kernel_names(const config::Config& config);
Verdict check_kernels(const LoadedKernels& kernels);
Verdict check_hugepages(const Hugepages& hugepages, std::uint64_t needed_bytes, Status lack);
/// `ring_bytes` must be pinned; `other_bytes` may have to be, depending on the port's driver.
Verdict check_memlock(std::optional<std::uint64_t> lockable_bytes, std::uint64_t ring_bytes,
                      std::uint64_t other_bytes);
Verdict check_lcores(const std::optional<Cpus>& cpus, const std::vector<config::Group>& groups, Status lack);

/// For the linux stack. `wanted` holds the CPUs that groups are tied to.
Verdict check_group_cpus(const std::optional<Cpus>& cpus, const std::set<unsigned>& wanted);
Verdict check_addresses(const Sockets& sockets, const config::Network& network);
Verdict check_socket_buffers(const Sockets& sockets);

/// The port that rdma_cm would take for an endpoint, if any, and the interface that leads to it.
struct PortChoice {
  Verdict verdict;
  const RdmaPort* port = nullptr;
  std::string interface;
};

Verdict check_rdma_devices(const Rdma& rdma);
PortChoice check_gid_to_listen(const Rdma& rdma, std::uint32_t address);
PortChoice check_gid_to_reach(const Rdma& rdma, std::uint32_t address);
Verdict check_rdma_port(const Rdma& rdma, const RdmaPort& port, const std::string& interface);
Verdict check_path_mtu(const Rdma& rdma, const std::string& interface);

Verdict check_driver(const Probe& probe, const Kernel& kernel, Status lack);
Verdict check_gpu(const probe::Report& report, unsigned device, Status lack);
Verdict check_gpu_sharing(const probe::Gpu& gpu, const GpuUsers& users);
Verdict check_gpudirect(const probe::Gpu& gpu, const Kernel& kernel);
Verdict check_write_ordering(const probe::Gpu& gpu, config::Flush flush);

Verdict check_bar1(const std::optional<PciDevice>& gpu, std::uint64_t ring_bytes);
Verdict check_iommu(const PciDevice& gpu, const PciDevice& nic);
Verdict check_pcie(const std::optional<PciDevice>& gpu, const RdmaPort& port);

}  // namespace margay::doctor
