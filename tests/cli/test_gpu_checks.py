"""The driver, the GPU, and the path to its memory."""

import pytest

from machine import GPU, MIB, NIC, SHM

RDMA_CHECKS = ["memlock", "rdma_devices", "gid", "rdma_port", "path_mtu"]
GPUDIRECT_CHECKS = ["gpudirect", "write_ordering", "bar1", "pcie", "iommu"]


@pytest.mark.parametrize(
    ("keys", "checks"),
    [
        ({}, ["key_file", "driver", "gpu", "gpu_sharing", "kernels", *RDMA_CHECKS, *GPUDIRECT_CHECKS]),
        (
            {"rdma": {"rings_in": "pinned"}},
            ["key_file", "driver", "gpu", "gpu_sharing", "kernels", *RDMA_CHECKS],
        ),
        ({"backend": "cpu"}, ["key_file", "kernels", *RDMA_CHECKS]),
        ({"link": SHM, "backend": "cuda"}, ["driver", "gpu", "gpu_sharing", "kernels"]),
        ({"link": SHM, "backend": "cpu"}, ["kernels"]),
    ],
)
def test_a_fit_host_passes_the_checks_that_its_config_calls_for(machine, keys, checks):
    machine.configure(**keys)
    report = machine.examine("--host")
    assert (report.checks, report.troubles) == (checks, {})


@pytest.mark.parametrize(("backend", "status"), [("cuda", "fail"), ("auto", "warn")])
@pytest.mark.parametrize(
    ("probe", "check", "found"),
    [
        ({"runtime_version": None, "driver_version": None}, "driver", "built without CUDA"),
        ({"driver_version": None}, "driver", "no NVIDIA driver"),
        ({"driver_version": "9.2"}, "driver", "driver 580.65.06 runs CUDA 9.2"),
        ({}, "gpu", "the reason"),
    ],
)
def test_having_no_gpu_fails_only_a_host_that_insists_on_one(machine, backend, status, probe, check, found):
    machine.configure(SHM, backend=backend)
    machine.probe |= {"gpus": [], "why_no_gpu": "the reason", **probe}
    report = machine.examine("--host")
    assert report.troubles == {check: status}
    assert found in report[check].found


@pytest.mark.parametrize(
    ("gpu", "nvidia_smi", "status", "found"),
    [
        ({}, "", "pass", "no process"),
        ({}, f'[ "$1" = --id={GPU[-12:]} ] && printf "7, train\\n8, infer\\n"', "warn", "7, train; 8, infer"),
        ({}, "exit 9", "warn", "status 9"),
        ({"mps": True}, "", "warn", "MPS"),
        ({"exclusive": True}, "", "warn", "reload"),
        ({"mig": True}, "echo 7, train", "pass", "MIG slice"),
    ],
)
def test_the_gpu_should_be_margays_alone(machine, gpu, nvidia_smi, status, found):
    machine.gpu |= gpu
    machine.set_nvidia_smi(nvidia_smi)
    finding = machine.examine("--host")["gpu_sharing"]
    assert finding.status == status
    assert found in finding.found


def test_a_driver_runs_later_runtimes_of_its_major_version(machine):
    machine.probe["runtime_version"] = "13.2"
    assert machine.examine("--host").troubles == {}


def test_device_chooses_the_gpu(machine):
    machine.configure(device=1)
    assert machine.examine("--host").troubles == {"gpu": "fail"}

    machine.probe["gpus"].append(machine.gpu | {"watchdog": True, "pci_address": "0000:99:00.0"})
    report = machine.examine("--host")
    assert report.troubles == {"gpu": "warn", "bar1": "warn", "pcie": "warn"}
    assert "0000:99:00.0" in report["gpu"].found
    assert "watchdog" in report["gpu"].found


@pytest.mark.parametrize(
    ("gpu", "linux", "module", "status", "words"),
    [
        ({}, "5.12.0", None, "pass", "dma-buf"),
        ({}, "5.4.0-1023-bluefield", None, "fail", "Linux 5.4 is too old"),
        ({}, "5.4.0", "sys/module/nvidia_peermem", "pass", "peermem"),
        ({}, "linux", None, "warn", "cannot read"),
        ({"dma_buf": False}, "6.1.0", None, "fail", "exports no dma-buf"),
        ({"dma_buf": False}, "6.1.0", "sys/kernel/mm/memory_peers/nv_mem", "pass", "peermem"),
        (
            {"dma_buf": False, "gpudirect_rdma": False},
            "6.1.0",
            "sys/module/nvidia_peermem",
            "fail",
            "no GPUDirect",
        ),
    ],
)
def test_gpudirect_needs_dma_buf_or_peermem(machine, gpu, linux, module, status, words):
    machine.gpu |= gpu
    machine.write("proc/sys/kernel/osrelease", linux)
    if module:
        machine.write(f"{module}/version", "1.0")
    finding = machine.examine("--host")["gpudirect"]
    assert finding.status == status
    assert words in finding.found


@pytest.mark.parametrize(
    ("ordering", "flush", "status"),
    [
        ("none", "auto", "pass"),
        ("none", "never", "fail"),
        ("owner", "never", "pass"),
        ("all_devices", "never", "pass"),
    ],
)
def test_only_a_gpu_that_orders_writes_may_go_unflushed(machine, ordering, flush, status):
    machine.gpu["write_ordering"] = ordering
    machine.configure(rdma={"flush": flush})
    assert machine.examine("--host")["write_ordering"].status == status


@pytest.mark.parametrize("bars", [(16 * MIB, 256 * MIB, 0, 32 * MIB), (16 * MIB, 0, 256 * MIB, 0, 32 * MIB)])
@pytest.mark.parametrize(("max_dpus", "status"), [(13, "pass"), (14, "fail")])
def test_every_dpus_rings_must_fit_bar1(machine, bars, max_dpus, status):
    # The rings of 14 would just fit, but for their slots.
    machine.place_gpu(GPU, bars=bars)
    machine.configure(max_dpus=max_dpus)
    finding = machine.examine("--host")["bar1"]
    assert finding.status == status
    assert finding.found.startswith("BAR1 has 256 MiB")


@pytest.mark.parametrize(
    ("path", "node", "status", "found"),
    [
        (GPU, 0, "pass", "share a PCIe switch"),
        ("pci0000:3a/0000:3a:02.0/0000:40:00.0", 0, "pass", "share a host bridge"),
        ("pci0000:5d/0000:5d:00.0/0000:5e:00.0", -1, "warn", "different host bridges"),
        ("pci0000:d7/0000:d7:00.0/0000:d8:00.0", 1, "warn", "NUMA nodes 0 and 1"),
    ],
)
def test_the_nic_should_be_near_the_gpu(machine, path, node, status, found):
    machine.place_gpu(path, node)
    finding = machine.examine("--host")["pcie"]
    assert finding.status == status
    assert found in finding.found


def test_a_scalable_function_lies_where_its_pci_function_does(machine):
    machine.add_rdma("mlx5_2", f"{NIC}/mlx5_core.sf.2", "ens1s0", "198.19.1.1")
    machine.configure(endpoint="198.19.1.1:7471")
    found = machine.examine("--host")["pcie"].found
    assert found == "mlx5_2 (0000:3d:00.0) and the GPU (0000:3e:00.0) share a PCIe switch"


def test_soft_roce_cannot_reach_gpu_memory(machine):
    machine.add_rdma("rxe0", None, "eth0", "198.19.1.1")
    machine.link("sys/class/infiniband/rxe0/device", f"sys/devices/{NIC}")
    machine.configure(endpoint="198.19.1.1:7471")
    report = machine.examine("--host")
    assert report.troubles == {"pcie": "fail"}
    assert "rings_in: pinned" in report["pcie"].remedy


@pytest.mark.parametrize("device", [NIC, GPU])
@pytest.mark.parametrize(("domain", "status"), [("identity", "pass"), ("DMA-FQ", "warn"), (None, "warn")])
def test_the_iommu_should_translate_for_neither_device(machine, device, domain, status):
    machine.link(f"sys/devices/{device}/iommu_group", "sys/kernel/iommu_groups/7")
    if domain:
        machine.write("sys/kernel/iommu_groups/7/type", domain)
    assert machine.examine("--host")["iommu"].status == status
