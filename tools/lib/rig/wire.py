"""The Ethernet between clients, which use this namespace's own stack, and margay-nf."""

import os
import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from . import namespace
from .errors import RigError, UnavailableError, require_tool
from .process import Process, run

CLIENT_ADDRESS = "198.18.0.1"
CLIENT_MAC = "02:00:00:00:00:01"
CLIENT_INTERFACE = "client"
DPU_ADDRESS = "198.18.0.2"
DPU_MAC = "02:00:00:00:00:02"
DPU_INTERFACE = "dpu"
PREFIX = 24
# In the block that RFC 5180 keeps for benchmarks, as RFC 2544 does the others.
CLIENT_ADDRESS6 = "2001:2::1"
DPU_ADDRESS6 = "2001:2::2"
PREFIX6 = 64

# Frames that a queue holds while margay-nf waits for a core on a busy machine.
_QUEUE_FRAMES = 4096
_DRIVER_DEFAULT_FRAMES = 512
_ATF_COM = 2  # An ARP entry is complete.


@dataclass(frozen=True)
class Wire:
    vdev: str
    """EAL's --vdev argument. It is empty where margay-nf uses the linux stack."""
    made_by_driver: bool = False
    """The client's interface exists only while margay-nf runs."""
    far_side: tuple[str, ...] = ()
    """With the linux stack: what runs a command in the network namespace of the wire's far end."""

    def attach(self) -> None:
        """Finishes the client's end. Call it once margay-nf has opened its port."""
        if self.made_by_driver:
            _configure_client()


def _configure_client() -> None:
    run("ip", "link", "set", CLIENT_INTERFACE, "address", CLIENT_MAC, "txqueuelen", str(_QUEUE_FRAMES), "up")
    run("ip", "address", "add", f"{CLIENT_ADDRESS}/{PREFIX}", "dev", CLIENT_INTERFACE)


def enable_ipv6() -> None:
    """Gives the client's end IPv6, which a wire lacks at first. Linux then sends frames of its own."""
    settings = Path("/proc/sys/net/ipv6/conf", CLIENT_INTERFACE)
    try:
        for setting in "accept_dad", "router_solicitations", "disable_ipv6":
            (settings / setting).write_text("0")
    except OSError as error:
        raise UnavailableError(f"cannot switch IPv6 on: {error}") from None
    run("ip", "address", "add", f"{CLIENT_ADDRESS6}/{PREFIX6}", "dev", CLIENT_INTERFACE, "nodad")


def resolve_dpu() -> None:
    """Has the client ask for the DPU's MAC now: datagrams that wait for ARP may be overtaken by later ones.

    It gives up after two seconds, since not every port answers there.
    """

    def resolved() -> bool:
        rows = (line.split() for line in Path("/proc/self/net/arp").read_text().splitlines()[1:])
        return any(row[0] == DPU_ADDRESS and int(row[2], 16) & _ATF_COM for row in rows)

    if not resolved():
        run("ip", "neighbour", "replace", DPU_ADDRESS, "dev", CLIENT_INTERFACE, "use")
        deadline = time.monotonic() + 2
        while not resolved() and time.monotonic() < deadline:
            time.sleep(0.002)


def _prepare_namespace() -> None:
    if not namespace.is_private():
        raise RigError("a wire belongs in a private namespace: call namespace.enter() first")
    # Keep the kernel's own frames off the wire. It may have no IPv6, or a read-only /proc/sys.
    for setting, value in (("ipv6/conf/default/disable_ipv6", "1"), ("ipv4/ip_forward", "0")):
        with suppress(OSError):
            Path("/proc/sys/net", setting).write_text(value)


def _ring_frames(queues: int) -> int:
    """net_af_packet locks 4 KiB for each frame of a queue pair. Leave half of the limit to others."""
    limit, _ = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    if limit == resource.RLIM_INFINITY:
        return _QUEUE_FRAMES
    page = resource.getpagesize()  # The size of a block, which holds frames of 2 KiB.
    blocks = limit // 2 // queues // (2 * page)
    return max(_DRIVER_DEFAULT_FRAMES, min(_QUEUE_FRAMES, blocks * page // 2048))


@contextmanager
def _veth_pair(mtu: int = 1500) -> Iterator[None]:
    _prepare_namespace()
    require_tool("ethtool", "ethtool")
    size = "mtu", str(mtu)
    run("ip", "link", "add", CLIENT_INTERFACE, *size, "type", "veth", "peer", "name", DPU_INTERFACE, *size)
    try:
        # Otherwise the kernel leaves UDP checksums for hardware that is not there.
        run("ethtool", "-K", CLIENT_INTERFACE, "tx", "off")
        run("ip", "link", "set", DPU_INTERFACE, "address", DPU_MAC, "arp", "off", "up")
        _configure_client()
        yield
    finally:
        run("ip", "link", "delete", CLIENT_INTERFACE)


@contextmanager
def veth(queues: int = 1) -> Iterator[Wire]:
    """A veth pair, with net_af_packet on its far end."""
    with _veth_pair():
        yield Wire(f"net_af_packet0,iface={DPU_INTERFACE},qpairs={queues},framecnt={_ring_frames(queues)}")


@contextmanager
def to_linux(*addresses: str) -> Iterator[Wire]:
    """A veth pair whose far end has these ADDRESS/PREFIXes, or else the DPU's.

    That end has a network namespace of its own, or Linux would take a short cut through loopback.
    """
    with Process(["unshare", "--net", "sh", "-c", "echo made; exec sleep infinity"]) as holder, _veth_pair():
        holder.wait_for("made")
        run("ip", "link", "set", DPU_INTERFACE, "netns", str(holder.pid))
        far_side = "nsenter", f"--net=/proc/{holder.pid}/ns/net"
        script = ["ip link set lo up", f"ethtool -K {DPU_INTERFACE} tx off"]
        # Or the end's link-local address would be unusable for its first second or two.
        script += [f"{{ echo 0 > /proc/sys/net/ipv6/conf/{DPU_INTERFACE}/accept_dad || true; }}"]
        script += [f"ip link set {DPU_INTERFACE} arp on up"]
        for address in addresses or [f"{DPU_ADDRESS}/{PREFIX}"]:
            script += [f"ip address add {address} dev {DPU_INTERFACE}{' nodad' * (':' in address)}"]
        run(*far_side, "sh", "-c", " && ".join(script))
        yield Wire("", far_side=far_side)


@contextmanager
def jumbo() -> Iterator[Wire]:
    """A veth pair of MTU 9000, with net_pcap on its far end: DPDK 22.11's other drivers stop at 1500."""
    with _veth_pair(mtu=9000):
        yield Wire(f"net_pcap0,iface={DPU_INTERFACE},phy_mac=1")


@contextmanager
def tap() -> Iterator[Wire]:
    """A net_tap device, which takes as many queues as margay-nf asks for."""
    _prepare_namespace()
    if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
        raise UnavailableError("net_tap needs to read and write /dev/net/tun")
    yield Wire(f"net_tap0,iface={CLIENT_INTERFACE},mac={DPU_MAC}", made_by_driver=True)
