"""The guest's NICs. Each has a tap device outside, and one bridge joins those."""

from typing import NamedTuple


class Card(NamedTuple):
    slot: int
    device: str
    """QEMU's model, and its options."""
    driver: str = ""
    """DPDK's."""
    queues: int = 1

    @property
    def address(self):
        return f"0000:00:{self.slot:02x}.0"

    @property
    def mac(self):
        return f"02:00:00:00:02:{self.slot:02x}"


# Linux drives this one. It leaves its checksums unfinished, as a guest on the same hypervisor does.
CLIENT = Card(0x10, "virtio-net-pci")
CARDS = {
    "virtio": Card(
        0x11, "virtio-net-pci,disable-legacy=on,iommu_platform=on,mq=on,vectors=6,rss=on", "net_virtio", 2
    ),
    "82574": Card(0x12, "e1000e", "net_e1000_em"),
    "82540": Card(0x13, "e1000", "net_e1000_em"),
}
