"""tools/hardware-check, on a virtual port and an shm link. tools/nic-check runs it on drivers and RDMA."""

import os
import re
import signal
from pathlib import Path

import pytest

from rig import config, programs, wire
from rig.process import run
from support import hardware_check

pytestmark = pytest.mark.parametrize("driver", ["pcap"])

FEW = "--requests=200", "--rate=2000"


def start(site, *options, **keys):
    key = config.write_key(site.folder)
    private = config.service("private", 7000, "margay", args={"password": "hunter2"})
    site.configure(private, host={"key_file": key}, **keys)
    eal = programs.eal_arguments(site.lay_wire().vdev)
    return site.hold(hardware_check.start(site.config, eal, *FEW, *options))


def left_behind(site):
    commands = [
        pid
        for pid in filter(str.isdigit, os.listdir("/proc"))
        if f"{site.folder}/margay-check" in command_of(pid)
    ]
    return commands + list(site.folder.glob("margay-check*"))


def command_of(pid):
    try:
        return Path("/proc", pid, "cmdline").read_text(errors="replace")
    except OSError:
        return ""


def test_it_tries_what_the_site_has_and_reports_no_secret(site):
    # As ssh does, this joins its arguments into one line for a shell.
    remote = site.folder / "remote"
    remote.write_text('#!/bin/sh\nshift\nexec sh -c "$*"\n')
    remote.chmod(0o755)
    check = start(site, f"--dpu={remote} --login=hunter2", network={"mtu": 9000})
    check.expect_success()

    report = (site.folder / "report.md").read_text()
    results = hardware_check.results(report)
    assert results == hardware_check.results(check.log)
    passed = {name for name, result in results.items() if result == "pass"}
    assert passed == {
        "doctor-server",
        "doctor-dpu",
        "workers",
        "large-requests",
        "reload",
        "port",
        "fragments",
        "multicast",
    }
    assert "skip  gpudirect: the backend is not `cuda`" in report
    assert "port 0 (net_pcap)" in report
    assert "hunter2" not in report
    assert not re.search("[0-9a-f]{32}", report)
    assert left_behind(site) == []


def test_a_path_that_fails_is_named_and_the_next_is_still_tried(site):
    check = start(site, "--eal=--no-such-option", "--only", "port", "workers")
    assert check.wait() == 1
    assert hardware_check.results(check.log) == {"port": "FAIL", "workers": "pass"}
    assert "no-such-option" in (site.folder / "report.md").read_text()


def test_requests_that_get_no_exact_reply_fail_their_trial(site):
    site.lay_wire()
    # The client's own Linux then has the address, and refuses each request at once.
    run("ip", "address", "add", wire.DPU_ADDRESS, "dev", wire.CLIENT_INTERFACE)
    check = start(site, "--only", "port", "--timeout=1")
    assert check.wait() == 1
    assert "FAIL  port: 0 of 200 requests" in check.log


def test_an_interrupted_check_stops_its_programs_and_still_reports(site):
    check = start(site, "--only", "port", "--rate=1", "--requests=100")
    while not any(command_of(str(pid)).startswith("margay\0load") for pid in check.family()):
        assert "The report is" not in check.log
    family = check.family()
    check.send(signal.SIGINT)
    assert check.wait() == 1
    assert "it was interrupted" in (site.folder / "report.md").read_text()
    assert [command for pid in family if "margay" in (command := command_of(str(pid)))] == []
    assert left_behind(site) == []


@pytest.mark.parametrize(
    ("option", "status", "words"),
    [
        ("--host=other", 2, "no host 'other'"),
        ("--eal=", 2, "needs --eal"),
        ("--report=/no/such/folder/report.md", 2, "No such file"),
        ("--dpu=no-such-program", 1, "cannot run a command on the DPU"),
    ],
)
def test_a_mistake_gets_its_cause(site, option, status, words):
    check = start(site, option)
    assert check.wait() == status
    assert words in check.log
