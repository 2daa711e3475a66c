"""RDMA devices, and the port that serves an endpoint."""

import pytest

from machine import NIC, PORT, VERBS
from rig import config

both_roles = pytest.mark.parametrize("role", ["--dpu", "--host"])


@both_roles
def test_a_machine_with_no_rdma_device_fails_once(machine, role):
    machine.remove("sys/class/infiniband")
    report = machine.examine(role)
    assert report.troubles == {"rdma_devices": "fail"}
    assert "modprobe mlx5_ib" in report["rdma_devices"].remedy


@both_roles
def test_some_port_must_be_active_and_then_the_endpoints_own(machine, role):
    machine.write(f"{PORT}/state", "1: DOWN")
    assert machine.examine(role).troubles == {"rdma_devices": "fail"}

    machine.add_rdma("rxe0", None, "eth0", "192.0.2.1")
    report = machine.examine(role)
    assert report.troubles == {"rdma_port": "fail"}
    assert report["rdma_devices"].found == "mlx5_0/1 DOWN, rxe0/1 ACTIVE"
    assert "ip link set ens1 up" in report["rdma_port"].remedy


@pytest.mark.parametrize(("node", "module"), [("uverbs_mlx5_0", "ib_uverbs"), ("rdma_cm", "rdma_ucm")])
def test_the_device_nodes_must_be_there(machine, node, module):
    machine.add_rdma("rxe0", None, "eth0")  # Another device's node does not help.
    machine.remove(f"dev/infiniband/{node}")
    report = machine.examine("--host")
    assert report.troubles == {"rdma_port": "fail"}
    assert f"modprobe {module}" in report["rdma_port"].remedy


def test_a_host_must_hold_its_endpoint_and_a_dpu_only_reach_it(machine):
    machine.configure(endpoint="198.19.0.9:7471")
    assert machine.examine("--dpu").troubles == {}
    report = machine.examine("--host")
    assert report.troubles == {"gid": "fail"}
    assert report["gid"].found.endswith("GIDs hold 198.19.0.1 on ens1")
    assert "ip address add 198.19.0.9/" in report["gid"].remedy


@both_roles
def test_roce_v1_alone_is_a_warning(machine, role):
    machine.write(f"{PORT}/gids/3", ":".join(["0000"] * 8))
    assert machine.examine(role).troubles == {"gid": "warn"}


@pytest.mark.parametrize(
    ("routes", "found"),
    [
        ([("ens1", "0.0.0.0/0", 0)], "mlx5_0/1 (ens1) has"),
        (
            [("ens1", "198.19.0.0/16", 0), ("eth0", "198.19.7.0/24", 9)],
            "the route to 198.19.7.7 leaves by eth0",
        ),
        ([("eth0", "198.19.7.0/24", 10), ("ens1", "198.19.7.0/24", 9)], "mlx5_0/1 (ens1) has"),
        (
            [("eth0", "198.19.7.0/24", 9), ("ens1", "198.19.7.0/24", 10)],
            "the route to 198.19.7.7 leaves by eth0",
        ),
        ([("ens1", "198.19.0.0/24", 0)], "there is no route"),
    ],
)
def test_a_dpu_follows_the_longest_route_and_then_the_cheapest(machine, routes, found):
    machine.configure(endpoint="198.19.7.7:7471")
    machine.set_routes(*routes)
    finding = machine.examine("--dpu")["gid"]
    assert finding.found.startswith(found)
    assert finding.status == ("pass" if "mlx5_0" in found else "fail")


def test_a_bluefield_needs_the_route_on_a_scalable_function(machine):
    machine.remove(f"sys/devices/{NIC}/infiniband")
    machine.add_rdma("mlx5_0", NIC, "p0")
    machine.add_rdma("mlx5_2", f"{NIC}/mlx5_core.sf.2", "enp3s0f0s0", "198.19.0.2")
    machine.set_routes(("p0", "198.19.0.0/24", 0))
    report = machine.examine("--dpu")
    assert report.troubles == {"gid": "fail"}
    assert "scalable function" in report["gid"].remedy

    machine.set_routes(("enp3s0f0s0", "198.19.0.0/24", 0))
    report = machine.examine("--dpu")
    assert report.troubles == {}
    assert report["gid"].found.startswith("mlx5_2/1")


def test_infiniband_is_found_by_its_interface(machine):
    machine.remove(f"{PORT}/gids")
    assert machine.examine("--dpu").troubles == {"gid": "fail"}
    machine.write(f"{PORT}/link_layer", "InfiniBand")
    assert machine.examine("--dpu").troubles == {}
    assert machine.examine("--host").troubles == {"gid": "warn"}


def test_a_dpu_checks_the_way_to_each_verbs_host(machine):
    far = VERBS | {"endpoint": "203.0.113.1:7471"}
    machine.configure(hosts=[config.host("near", **VERBS), config.host("local"), config.host("far", **far)])
    findings = machine.examine("--dpu").findings
    assert {each.host: each.status for each in findings if each.check == "gid"} == {
        "near": "pass",
        "far": "fail",
    }


@both_roles
@pytest.mark.parametrize(
    ("mtu", "status", "found"),
    [
        (1500, "pass", "path MTU is 1024"),
        (4191, "pass", "path MTU is 2048"),
        (4192, "pass", "path MTU is 4096"),
        (9000, "pass", "path MTU is 4096"),
        (351, "fail", "RoCE needs 352"),
        ("?", "warn", "cannot read"),
    ],
)
def test_the_path_mtu_follows_from_the_interfaces(machine, role, mtu, status, found):
    machine.write("sys/class/net/ens1/mtu", mtu)
    finding = machine.examine(role)["path_mtu"]
    assert finding.status == status
    assert found in finding.found
