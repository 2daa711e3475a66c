"""Hugepages, lcores and locked memory."""

import re

import pytest

from machine import MIB, NIC, POOL, SHM
from rig import wire


def test_a_fit_dpu_passes_every_check(machine):
    report = machine.examine("--dpu")
    rdma_checks = ["memlock", "rdma_devices", "gid", "rdma_port", "path_mtu"]
    assert report.checks == ["hugepages", "lcores", "key_file", "kernel_names", *rdma_checks]
    assert report.troubles == {}


def test_the_hugepages_that_the_remedy_asks_for_are_just_enough(machine):
    machine.add_hugepages(2048, pages=100, free=12, reserved=2)
    report = machine.examine("--dpu")
    assert report.troubles == {"hugepages": "fail"}
    assert report["hugepages"].found.startswith("20 MiB free")
    _, pages, _, _, _, file = report["hugepages"].remedy.split("`")[1].split()
    assert file == f"/{POOL}/nr_hugepages"

    for total, troubles in (int(pages) - 1, {"hugepages": "fail"}), (int(pages), {}):
        machine.add_hugepages(2048, pages=total, free=total - 88, reserved=2)
        assert machine.examine("--dpu").troubles == troubles


BLUEFIELD = {"usr/sbin/doca-hugepages": "", "etc/mlnx-release": "bf-bundle", "proc/cmdline": "ro quiet"}


@pytest.mark.parametrize(
    "change",
    [
        {"etc/mlnx-release": None},
        {"usr/sbin/doca-hugepages": None},
        {"proc/cmdline": "ro hugepages=10"},
        {"proc/cmdline": "ro transparent_hugepage=never"},
    ],
    ids=str,
)
def test_doca_is_not_asked_where_it_does_not_own_the_pools(machine, change):
    machine.add_hugepages(2048, pages=512, free=10)
    for file, text in (BLUEFIELD | change).items():
        if text is not None:
            machine.write(file, text)
    assert "nr_hugepages" in machine.examine("--dpu")["hugepages"].remedy


def pages_asked_of_doca(machine):
    machine.add_hugepages(2048, pages=512, free=10)  # Open vSwitch has the others.
    for file, text in BLUEFIELD.items():
        machine.write(file, text)
    remedy = machine.examine("--dpu")["hugepages"].remedy
    assert "nr_hugepages" not in remedy
    return int(
        re.search(r"doca-hugepages config .*--size 2048 --num (\d+) .*doca-hugepages reload", remedy)[1]
    )


def test_on_a_bluefield_the_remedy_asks_doca_for_all_that_margay_needs(machine):
    pages = pages_asked_of_doca(machine)
    for free, troubles in (pages - 1, {"hugepages": "fail"}), (pages, {}):
        machine.add_hugepages(2048, pages=512 + free, free=free)
        assert machine.examine("--dpu").troubles == troubles


def test_mbufs_are_as_large_as_the_mtu_of_the_interface_that_the_port_shares(machine):
    machine.add_rdma("mlx5_2", f"{NIC}/mlx5_core.sf.2", "sf0", wire.DPU_ADDRESS)
    usual = pages_asked_of_doca(machine)
    machine.write("sys/class/net/ens1/mtu", 9000)
    assert pages_asked_of_doca(machine) == usual
    machine.write("sys/class/net/sf0/mtu", 9000)
    assert pages_asked_of_doca(machine) > 2 * usual


def test_hugepages_of_any_size_count(machine):
    machine.add_hugepages(2048, pages=0, free=0)
    machine.add_hugepages(1048576, pages=1, free=1)
    assert machine.examine("--dpu").troubles == {}


def test_a_kernel_with_64k_pages_is_asked_for_its_default_size(machine):
    machine.add_hugepages(2048, pages=0, free=0)
    machine.add_hugepages(524288, pages=0, free=0)
    machine.write("proc/meminfo", "Hugepagesize:     524288 kB")
    remedy = machine.examine("--dpu")["hugepages"].remedy
    assert "echo 1 | sudo tee /sys/kernel/mm/hugepages/hugepages-524288kB/" in remedy


def test_hugepages_need_a_mount(machine):
    machine.write("proc/mounts", "tmpfs /dev/hugetlbfs tmpfs rw 0 0")
    report = machine.examine("--dpu")
    assert report.troubles == {"hugepages": "warn"}
    assert "mount -t hugetlbfs" in report["hugepages"].remedy


@pytest.mark.parametrize("trial", ["shm", "soft_roce"])
def test_a_trial_with_no_rdma_nic_is_only_warned(machine, trial):
    machine.add_hugepages(2048, pages=0, free=0)
    machine.write("sys/devices/system/cpu/online", "0")
    if trial == "shm":
        machine.configure(SHM)
    else:
        machine.remove("sys/class/infiniband/mlx5_0")
        machine.add_rdma("rxe0", None, "ens1", "198.19.0.2")
    assert machine.examine("--dpu").troubles == {"hugepages": "warn", "lcores": "warn"}


@pytest.mark.parametrize(
    ("lcores", "status", "found", "remedy"),
    [
        ((3, 4, 5), "warn", "lcore 4-5", "`isolcpus=2-6 nohz_full=2-6`"),
        ((0, 2), "warn", "lcore 0", "off CPU 0"),
        ((2, 8, 10), "fail", "lcore 8,10; online are 0-7", "--lcores"),
    ],
)
def test_each_lcore_needs_an_isolated_cpu(machine, lcores, status, found, remedy):
    machine.configure(lcores=lcores)
    report = machine.examine("--dpu")
    assert report.troubles == {"lcores": status}
    assert found in report["lcores"].found
    assert remedy in report["lcores"].remedy


def test_the_default_group_needs_any_isolated_cpu(machine):
    machine.configure(lcores=())
    assert machine.examine("--dpu").troubles == {}
    machine.write("sys/devices/system/cpu/isolated", "")
    assert "isolcpus=7 " in machine.examine("--dpu")["lcores"].remedy


@pytest.mark.parametrize("text", ["3-1", "2-", "0-99999999999", "two"])
def test_a_garbled_cpu_list_is_not_believed(machine, text):
    machine.write("sys/devices/system/cpu/isolated", text)
    finding = machine.examine("--dpu")["lcores"]
    assert (finding.status, finding.found[:11]) == ("warn", "cannot read")


@pytest.mark.parametrize(
    ("limit", "status"), [(16 * MIB - 1, "fail"), (64 * MIB, "warn"), (256 * MIB, "pass")]
)
def test_a_dpu_locks_its_copy_of_the_rings_and_perhaps_its_mbufs(machine, limit, status):
    machine.set_memlock(limit)
    assert machine.examine("--dpu")["memlock"].status == status


@pytest.mark.parametrize(
    ("keys", "status"),
    [
        ({"backend": "cpu"}, "pass"),
        ({"backend": "cpu", "max_dpus": 2}, "fail"),
        ({"rdma": {"rings_in": "pinned"}, "max_dpus": 2}, "fail"),
        ({"max_dpus": 2}, "pass"),
    ],
)
def test_a_host_locks_rings_for_each_dpu_unless_they_are_in_the_gpu(machine, keys, status):
    machine.set_memlock(24 * MIB)
    machine.configure(**keys)
    assert machine.examine("--host")["memlock"].status == status


def test_rings_of_no_given_size_hold_four_batches(machine):
    machine.set_memlock(65536)
    machine.configure(lcores=[2], rings={"count": 1})
    # The worker's two slots are 1 KiB of it.
    assert "about 734.1 KiB" in machine.examine("--dpu")["memlock"].found


def test_cap_ipc_lock_lifts_the_limit_but_not_in_a_user_namespace(machine):
    machine.set_memlock(65536)
    machine.write("proc/self/status", f"CapEff:\t{1 << 14:016x}")
    assert machine.examine("--dpu").troubles == {}
    machine.write("proc/self/uid_map", "         0       1000          1")
    assert machine.examine("--dpu").troubles == {"memlock": "fail"}
