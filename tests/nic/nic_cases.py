"""margay-nf on DPDK's drivers for PCI devices. Only the guest of tools/nic-check may run these."""

import os
from contextlib import contextmanager
from pathlib import Path

import pytest

from nic.cards import CARDS, CLIENT
from rig import config, guest, programs, wire
from rig.client import Client
from rig.errors import UnavailableError
from rig.process import run
from support import hardware_check

PCI = Path("/sys/bus/pci")
ECHO = config.service("echo", 7000, "margay", timeout="60s")
ADDRESSES = {wire.DPU_ADDRESS: wire.PREFIX, wire.DPU_ADDRESS6: wire.PREFIX6}
NETWORK = {"address": [f"{address}/{prefix}" for address, prefix in ADDRESSES.items()]}
VLAN = 100
# The chance that a hash puts them all on one of two queues is one in two billion.
FLOWS = 32

each_card = pytest.mark.parametrize("card", CARDS.values(), ids=CARDS)


@pytest.fixture(scope="module", autouse=True)
def bound():
    if not os.path.ismount(guest.RESULTS):
        raise UnavailableError("these cases take NICs from Linux, so run them with tools/nic-check")
    run("modprobe", "--dirname", guest.KERNEL, "--all", "vfio-pci", "vfio_iommu_type1", "8021q")
    for card in CARDS.values():
        device = PCI / "devices" / card.address
        (device / "driver_override").write_text("vfio-pci")
        if (device / "driver").exists():
            (device / "driver/unbind").write_text(card.address)
        (PCI / "drivers_probe").write_text(card.address)
        assert (device / "iommu_group").exists()
    Path("/proc/sys/vm/nr_hugepages").write_text("300")
    Path("/proc/sys/net/ipv6/conf/default/accept_dad").write_text("0")
    run("modprobe", "--dirname", guest.KERNEL, "virtio_net")
    (interface,) = (PCI / "devices" / CLIENT.address).glob("virtio*/net/*")
    run("ip", "link", "set", interface.name, "name", wire.CLIENT_INTERFACE)
    assert "tx-checksum-ip-generic: on" in run("ethtool", "-k", wire.CLIENT_INTERFACE)


@contextmanager
def client_side(mtu=1500, vlan=None):
    interface = wire.CLIENT_INTERFACE
    run("ip", "link", "set", interface, "mtu", str(mtu), "up")
    if vlan:
        run("ip", "link", "add", "link", interface, "name", "tagged", "up", "type", "vlan", "id", str(vlan))
        interface = "tagged"
    try:
        for address in f"{wire.CLIENT_ADDRESS}/{wire.PREFIX}", f"{wire.CLIENT_ADDRESS6}/{wire.PREFIX6}":
            run("ip", "address", "add", address, "dev", interface)
        yield
    finally:
        run("ip", *(("link", "delete") if vlan else ("address", "flush")), interface)
        run("ip", "link", "set", wire.CLIENT_INTERFACE, "down")


def eal_for(card):
    lcores = ",".join(f"{lcore}@0" for lcore in range(card.queues))
    return ["--in-memory", "--no-telemetry", f"--lcores={lcores}", "-a", card.address]


def groups_for(card, service):
    return [config.group(number, [service]) for number in range(card.queues)]


def free_hugepages():
    return int(Path("/sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages").read_text())


def client_checksum_errors():
    rows = [line.split() for line in Path("/proc/net/snmp").read_text().splitlines()]
    rows += [line.split() for line in Path("/proc/net/snmp6").read_text().splitlines()]
    names, values = (row for row in rows if row[0] == "Udp:")
    return values[names.index("InCsumErrors")], [row for row in rows if row[0] == "Udp6InCsumErrors"]


@each_card
@pytest.mark.parametrize("settings", [{}, {"vlan": VLAN}, {"mtu": 9000}], ids=["plain", "vlan", "jumbo"])
def test_every_size_gets_an_exact_reply_over_both_families_from_every_queue(site, card, settings):
    frame_body = settings.get("mtu", 1500) - 48 - 16
    service = ECHO | {"max_request": 3 * frame_body + 16, "backlog": 128}
    site.hold(client_side(**settings))
    site.configure(service, network=NETWORK | settings, groups=groups_for(card, service), host={"threads": 1})
    site.start_host()
    pages_before, errors_before = free_hugepages(), client_checksum_errors()
    nf = site.adopt(programs.Nf(site.config, eal_for(card)))
    nf.wait_for("link is up")
    nf.wait_for_host()
    assert f"({card.driver}) has address {card.mac.upper()}, {card.queues} queue(s)" in nf.log
    assert "Using IOMMU type 1" in nf.log
    assert free_hugepages() < pages_before

    for address in ADDRESSES:
        run("ping", "-c", "1", "-w", "30", address)
        for flow in range(FLOWS):
            with Client(ECHO["udp_port"], address) as client:
                client.check_echo(8, window=4, max_body=frame_body, seed=flow)
                client.check_echo(2, window=1, max_body=3 * frame_body, seed=flow)
    # More than its descriptors, so that both of a queue's rings wrap.
    with Client(ECHO["udp_port"]) as client:
        client.check_echo(2500, max_body=64)

    nf.stop()
    ledger = nf.ledger()
    assert ledger.total("replies_total") == ledger.total("requests_total") == 20 * FLOWS + 2500
    assert ledger.total("other_frames_total", kind="bad_checksum") == 0
    assert client_checksum_errors() == errors_before
    by_queue = ledger.by("group_requests_total", "queue")
    assert len(by_queue) == card.queues
    assert min(by_queue.values()) > 0


def test_the_second_queue_that_intels_driver_reports_gets_nothing_and_a_warning(site):
    card = CARDS["82574"]._replace(queues=2)
    site.hold(client_side())
    site.configure(ECHO, groups=groups_for(card, ECHO), host={"threads": 1})
    site.start_host()
    nf = site.adopt(programs.Nf(site.config, eal_for(card)))
    nf.wait_for("link is up")
    nf.wait_for_host()
    for _ in range(FLOWS):
        with Client(ECHO["udp_port"]) as client:
            client.check_echo(1)
    nf.stop()
    assert nf.ledger().by("group_requests_total", "queue").get("0") == FLOWS
    assert "gives every frame to the first" in nf.log


def test_the_hardware_check_passes_on_virtio_and_soft_roce(site):
    card = CARDS["virtio"]
    site.hold(client_side())
    link = {"link": "verbs", "endpoint": f"{guest.HOST_ADDRESS}:7471", "key_file": "absent.key", "threads": 1}
    site.configure(ECHO, network=NETWORK, groups=groups_for(card, ECHO), host=link)
    check = site.adopt(
        hardware_check.start(site.config, eal_for(card), "--requests=200", "--rate=200", "--timeout=60")
    )
    status = check.wait(1500)
    print((site.folder / "report.md").read_text())
    others = {name: result for name, result in hardware_check.results(check.log).items() if result != "pass"}
    assert others == dict.fromkeys(["mlx5dv", "gpudirect-flushed", "gpudirect", "steering"], "skip")
    assert status == 0
