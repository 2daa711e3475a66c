"""margay doctor on a real kernel's RDMA devices. test_guest.py starts these."""

from pathlib import Path

import pytest

from rig import config, doctor
from rig.process import run

pytestmark = pytest.mark.verbs

POOL = Path("/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages")


def examine(folder, address, *options):
    host = config.host(link="verbs", endpoint=f"{address}:7471", key_file=config.write_key(folder))
    file = config.write(folder, [config.service("echo", 7000, "margay")], hosts=[host])
    return doctor.examine(file, *options)


@pytest.fixture
def spare_device():
    """One that no other case uses, at 198.19.9.1/24."""
    run("ip", "link", "add", "spare", "type", "veth", "peer", "name", "spare_peer")
    try:
        run("ip", "address", "add", "198.19.9.1/24", "dev", "spare")
        for interface in "spare", "spare_peer":
            run("ip", "link", "set", interface, "up")
        run("rdma", "link", "add", "rxe9", "type", "rxe", "netdev", "spare")
        yield
        run("rdma", "link", "delete", "rxe9")
    finally:
        run("ip", "link", "delete", "spare")


def test_doctor_passes_the_wire_that_the_other_cases_use(tmp_path):
    report = examine(tmp_path, "198.19.0.2")
    assert report.troubles == {"hugepages": "warn", "lcores": "warn"}
    assert report["lcores"].found.startswith("no CPU is isolated")
    gids = [finding.found for finding in report.findings if finding.check == "gid"]
    assert gids == ["rxe2/1 (roce2) has a RoCE v2 GID for 198.19.0.2"] * 2
    assert sum("path MTU is 1024" in finding.found for finding in report.findings) == 2


@pytest.mark.usefixtures("spare_device")
def test_doctor_follows_a_route_to_its_port_and_sees_it_lose_its_carrier(tmp_path):
    assert examine(tmp_path, "198.19.9.7", "--host").troubles == {"gid": "fail"}
    assert examine(tmp_path, "198.19.8.7", "--dpu")["gid"].found == "there is no route to 198.19.8.7"
    port = examine(tmp_path, "198.19.9.7", "--dpu")["rdma_port"]
    assert (port.status, port.found[:6]) == ("pass", "rxe9/1")

    run("ip", "link", "set", "spare_peer", "down")
    assert examine(tmp_path, "198.19.9.1", "--host").troubles == {"rdma_port": "fail"}


def test_doctors_remedy_provides_the_hugepages(tmp_path):
    command = examine(tmp_path, "198.19.0.2", "--dpu")["hugepages"].remedy.split("`")[1]
    try:
        run("sh", "-c", command.replace("sudo ", ""))
        assert "no hugetlbfs is mounted" in examine(tmp_path, "198.19.0.2", "--dpu")["hugepages"].found
    finally:
        POOL.write_text("0")
