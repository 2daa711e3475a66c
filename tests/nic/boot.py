"""Runs nic_cases.py in the guest, all in one boot. tools/nic-check starts it."""

import os
import sys

from checks.command import run_in_namespace
from nic.cards import CARDS, CLIENT
from rig import guest, namespace, programs
from rig.process import run


def plug_in(card):
    """Returns QEMU's arguments for it."""
    tap = f"tap{card.slot}"
    run("ip", "tuntap", "add", tap, "mode", "tap", *["multi_queue"] * (card.queues > 1))
    run("ip", "link", "set", tap, "mtu", "9000", "master", "switch", "addrgenmode", "none")
    run("ip", "link", "set", tap, "up")
    netdev = f"tap,id={tap},ifname={tap},script=no,downscript=no,queues={card.queues}"
    return [
        "-netdev",
        netdev,
        "-device",
        f"{card.device},netdev={tap},addr={card.slot:x},mac={card.mac},romfile=",
    ]


def main():
    guest.require_guest()
    run("ip", "link", "add", "switch", "type", "bridge", "mcast_snooping", "0")
    run("ip", "link", "set", "switch", "addrgenmode", "none")
    run("ip", "link", "set", "switch", "up")
    devices = [argument for card in (CLIENT, *CARDS.values()) for argument in plug_in(card)]
    environment = {
        "PYTHONPATH": guest.CHECKOUT / "tools/lib",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1,
        "MARGAY_BUILD_DIR": programs.built(programs.NF).parents[1],
        namespace.OUTER_VARIABLE: "none",  # The whole guest is private.
    }
    # With addresses that never change, the emulator translates each program once, not at every start.
    command = ["setarch", "--addr-no-randomize", "env", "--chdir", guest.CHECKOUT]
    command += [f"{name}={value}" for name, value in environment.items()]
    command += [sys.executable, "-B", "-m", "pytest", "-p", "no:cacheprovider", "-v", "-ra", "--tb=short"]
    command += ["--color=no", "-k", os.environ.get("MARGAY_GUEST_CASES", ""), "tests/nic/nic_cases.py"]
    with namespace.scratch() as folder:
        status, console = guest.boot(folder, command, timeout_s=2400, devices=devices)
    print(console)
    return status


if __name__ == "__main__":
    run_in_namespace("nic-check", main)
