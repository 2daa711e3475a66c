"""What `margay doctor` asks of a machine for `stack: linux`."""

import ipaddress

import pytest

from machine import ECHO, MIB, VERBS
from rig import config, doctor

FIB_TRIE = """Local:
  +-- 0.0.0.0/0 3 0 5
     +-- 127.0.0.0/8 2 0 2
        |-- 127.0.0.0
           /8 host LOCAL
     +-- 198.18.0.0/24 2 0 2
        |-- 198.18.0.0
           /24 link UNICAST
        |-- 198.18.0.2
           /32 host LOCAL
        |-- 198.18.0.255
           /32 link BROADCAST"""


@pytest.fixture
def examine(machine):
    machine.add_hugepages(2048, pages=0, free=0)
    machine.write("sys/devices/system/cpu/isolated", "")
    machine.write("proc/net/fib_trie", FIB_TRIE)
    held = [ipaddress.ip_address(text).packed.hex() for text in ("::1", "2001:2::2")]
    machine.write("proc/net/if_inet6", "\n".join(f"{digits} 01 80 10 80     eth0" for digits in held))
    for name in "rmem_max", "wmem_max":
        machine.write(f"proc/sys/net/core/{name}", 4 * MIB)

    def run(address="127.0.0.1", **keys):
        network = {"stack": "linux", "address": address}
        machine.config = config.write(machine.folder, [ECHO], network=network, **keys)
        return machine.examine("--dpu")

    return run


def test_it_needs_no_hugepage_and_no_isolated_cpu(examine):
    report = examine()
    assert (report.checks, report.troubles) == (["addresses", "socket_buffers", "kernel_names"], {})


def test_an_address_must_be_the_machines_own_or_a_wildcard(examine, machine):
    for address in ["127.0.0.2", "198.18.0.2/24", "::1", "2001:2::2"], ["0.0.0.0", "::"]:
        assert examine(address).troubles == {}
    finding = examine(["::1", "198.18.0.3", "198.18.0.255", "2001:2::3"])["addresses"]
    assert finding.status == "fail"
    assert finding.found.endswith("does not have 198.18.0.3, 198.18.0.255, 2001:2::3")

    machine.remove("proc/net/if_inet6")
    assert (examine().troubles, examine("::").troubles) == ({}, {"addresses": "fail"})
    machine.remove("proc/net/fib_trie")
    assert examine().troubles == {"addresses": "warn"}


def test_this_machines_own_tables_are_understood(tmp_path):
    file = config.write(tmp_path, [ECHO], network={"stack": "linux", "address": ["127.0.0.1", "192.0.2.254"]})
    finding = doctor.examine(file, "--dpu")["addresses"]
    if finding.status == "warn":
        pytest.skip(finding.found)
    assert finding.found == "this machine does not have 192.0.2.254"


@pytest.mark.parametrize("name", ["rmem_max", "wmem_max"])
def test_a_low_limit_on_socket_buffers_gets_its_sysctl(examine, machine, name):
    machine.write(f"proc/sys/net/core/{name}", 212992)
    report = examine()
    assert report.troubles == {"socket_buffers": "warn"}
    assert "208 KiB" in report["socket_buffers"].found
    assert f"net.core.{name}={4 * MIB}" in report["socket_buffers"].remedy


def test_a_cpu_that_a_group_names_must_be_online(examine):
    free = {"queue": 0, "rings": config.group(0, [ECHO])["rings"]}
    for cpu, status in (7, "pass"), (8, "fail"):
        finding = examine(groups=[free, free | {"queue": 1, "lcore": cpu}])["lcores"]
        assert finding.status == status
    assert "no CPU 8; online are 0-7" in finding.found


def test_no_mbufs_count_as_locked_memory(examine, machine):
    machine.set_memlock(32 * MIB)
    assert examine(hosts=[config.host(**VERBS)])["memlock"].status == "pass"
