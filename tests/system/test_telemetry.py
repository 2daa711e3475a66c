"""DPDK's own dpdk-telemetry.py, against a running margay-nf."""

import json
import os
import subprocess

from rig import config, programs
from rig.errors import require_tool
from rig.process import PATIENCE_S

ECHO = config.service("echo", 7000, "raw")


def ask(site, command):
    """The script finds margay-nf's socket as EAL does, by $RUNTIME_DIRECTORY."""
    output = subprocess.check_output(
        ["dpdk-telemetry.py"],
        input=command + "\n",
        env=os.environ | {"RUNTIME_DIRECTORY": str(site.folder)},
        text=True,
        timeout=PATIENCE_S,
    )
    return json.loads(output)[command.partition(",")[0]]


def test_telemetry_shows_the_ports_counters_and_the_pools(site):
    require_tool("dpdk-telemetry.py", "dpdk-dev")
    site.configure(ECHO)
    site.start_host()
    eal = programs.eal_arguments(site.lay_wire().vdev)
    eal.remove("--no-telemetry")
    site.nf = site.adopt(programs.Nf(site.config, eal))
    site.nf.wait_for_host()
    client = site.client(ECHO)
    assert client.ask(b"after ARP") == b"after ARP"

    assert ask(site, "/ethdev/list") == [0]
    before = ask(site, "/ethdev/stats,0")
    for _ in range(20):
        assert client.ask(bytes(100)) == bytes(100)
    after = ask(site, "/ethdev/stats,0")
    assert after["ipackets"] - before["ipackets"] >= 20
    assert after["ibytes"] - before["ibytes"] >= 20 * 142
    assert after["opackets"] >= 20
    assert ask(site, "/mempool/list") == ["margay_0", "margay_joined_0"]
    assert ask(site, "/mempool/info,margay_0")["size"] > 1024  # The service's backlog.
    site.expect(replies=21)
