"""Faults that need a real rdma_cm and real registrations. tests/rdma/test_guest.py starts them."""

import re

import pytest

from rig import config, programs
from rig.process import Process, run

pytestmark = pytest.mark.verbs

ECHO = config.service("echo", 7000, "margay", timeout="60s")
REMEDY = "the locked-memory limit (ulimit -l, or systemd's LimitMEMLOCK), or use smaller rings"


def with_memlock(limit, *command):
    """Root is exempt from the limit, unless it gives up that right."""
    return ["prlimit", f"--memlock={limit}", "setpriv", "--bounding-set", "-ipc_lock", *command]


def test_both_sides_name_a_low_memlock_limit(site, fleet):
    hosts = [fleet.host()]
    site.configure(ECHO, hosts=hosts)
    with Process(with_memlock(65536, programs.built(programs.HOST), "--config", site.config)) as host:
        assert host.wait() == 1
        assert "cannot register" in host.log and REMEDY in host.log
    site.start_host()
    for limit in 0, 65536:
        with Process(with_memlock(limit, *fleet.dpu_command(ECHO, hosts))) as dpu:
            dpu.wait_for(REMEDY)


def test_a_connection_request_without_the_token_is_rejected_and_harms_no_link(site, fleet):
    hosts = [fleet.host()]
    site.configure(ECHO, hosts=hosts)
    site.start_host()
    dpu, client = fleet.start_dpu(ECHO, hosts)
    dpu.wait_for_host()
    ids = run("rdma", "resource", "show", "cm_id")
    listeners = re.findall(r"LISTEN .* src-addr ([\d.]+):(\d+)", ids)
    assert len(listeners) == 1, ids
    address, port = listeners[0]

    with Process(["rping", "-c", "-a", address, "-p", port, "-C", "1"]) as rping:
        rping.wait_for(
            "RDMA_CM_EVENT_REJECTED, error 28"
        )  # Refused by the program, not for want of a listener.
    client.check_echo(20)
    assert "is down" not in dpu.log
