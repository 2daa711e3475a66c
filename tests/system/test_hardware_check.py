"""tools/hardware-check, on a virtual port and an shm link. tools/nic-check runs it on drivers and RDMA."""

import json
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
SHM = "link: shm, endpoint: gpu0.sock, backend: cpu"


def start(site, *options, **keys):
    key = config.write_key(site.folder)
    private = config.service("private", 7000, "margay", args={"password": "hunter2"})
    site.configure(private, host={"key_file": key}, **keys)
    eal = programs.eal_arguments(site.lay_wire().vdev)
    return site.hold(hardware_check.start(site.config, eal, *FEW, *options))


def start_on_linux(site, host, *options, network="stack: linux, address: 127.0.0.1"):
    """The config is text, since how it is spelled matters."""
    site.config = site.folder / "margay.yaml"
    site.config.write_text(
        f"version: 1\nnetwork: {{{network}}}\nhosts: [{{name: gpu0, {host}}}]\n"
        "services: [{name: echo, udp_port: 7000, kernel: echo, framing: margay}]\n"
    )
    return site.hold(hardware_check.start(site.config, [], *FEW, *options))


def configs_tried(site):
    report = (site.folder / "report.md").read_text()
    return [json.loads(text) for text in re.findall("^# the config\n(.*)", report, re.MULTILINE)]


def script(site, text):
    file = site.folder / "remote"
    file.write_text(f"#!/bin/sh\n{text}\n")
    file.chmod(0o755)
    return file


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
    # As ssh does, this joins its arguments into one line for a shell. Like sudo, env runs one command of it.
    remote = script(site, 'shift; exec sh -c "$*"')
    check = start(site, f"--dpu={remote} --login=hunter2 env", network={"mtu": 9000})
    check.expect_success()

    report = (site.folder / "report.md").read_text()
    results = hardware_check.results(report)
    assert results == hardware_check.results(check.log)
    passed = {name for name, result in results.items() if result == "pass"}
    assert passed == {
        "doctor-server",
        "doctor-dpu",
        "workers",
        "express",
        "large-requests",
        "reload",
        "port",
        "fragments",
        "multicast",
    }
    assert "skip  gpudirect: the backend is not `cuda`" in report
    assert "port 0 (net_pcap)" in report
    assert "and 0 were gathered" in report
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


def test_a_fault_that_comes_as_json_gives_its_cause(site):
    remote = script(site, 'CUDA_VISIBLE_DEVICES= exec sh -c "$*"')
    check = start_on_linux(site, SHM.replace("cpu", "cuda"), f"--server={remote}", "--only", "workers")
    assert check.wait() == 1
    assert re.search("FAIL  workers: margay-host failed on the server: .*(?i:cuda|gpu)", check.log)


def test_express_slots_that_carry_nothing_fail_their_trial(site):
    turn_off = """sed 's/"kernel"/"express": {"workers": 0}, &/'"""
    remote = script(site, f'case $1 in *umask*) {turn_off} | sh -c "$1";; *) exec sh -c "$1";; esac')
    check = start_on_linux(site, SHM, f"--server={remote}", "--only", "express")
    assert check.wait() == 1
    assert "FAIL  express: no lone request" in check.log


def test_after_a_gpudirect_fault_the_other_paths_get_pinned_rings(site):
    remote = script(site, 'case $1 in *margay-host*) exit 1;; esac; exec sh -c "$1"')
    host = "link: Verbs, endpoint: 127.0.0.1:7471, backend: CUDA, key_file: absent.key"
    trials = "reload", "gpudirect-flushed", "gpudirect", "large-requests"
    assert start_on_linux(site, host, f"--server={remote}", "--only", *trials).wait() == 1
    rings_in = [each["hosts"][0]["rdma"].get("rings_in") for each in configs_tried(site)]
    assert rings_in == [None, "gpu", "gpu", "pinned"]


def test_the_config_is_read_as_margay_reads_it(site):
    network = {
        "address": "198.18.0.2/24",
        "port": "0000:03:00.0",
        "mac": "12:34:56:12:34:56",
        "isolate": "off",
        "vlan": "010",
    }
    own = ", ".join(f"{key}: {value}" for key, value in network.items())
    merged = "<<: [{vlan: 5, mtu: 0x600}, {mtu: 700, stack: DPDK}]"
    options = "--eal=--unused", "--only", "doctor-dpu"
    start_on_linux(site, SHM, *options, network=f"{own}, {merged}").wait()
    assert configs_tried(site)[0]["network"] == network | {"mtu": "0x600", "stack": "dpdk"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('echo Welcome; exec sh -c "$1"', "does the login shell print?"),
        ('sh -c "$1"; echo Goodbye', "does the login shell print?"),
        ('case $1 in *--json*) echo 7;; *) exec sh -c "$1";; esac', "did not expect what it got: TypeError"),
    ],
)
def test_output_that_makes_no_sense_fails_its_trial_and_no_other(site, text, words):
    check = start_on_linux(site, SHM, f"--dpu={script(site, text)}", "--only", "doctor-dpu", "workers")
    assert check.wait() == 1
    report = (site.folder / "report.md").read_text()
    assert hardware_check.results(report) == {"doctor-dpu": "FAIL", "workers": "pass"}
    assert words in report
    assert left_behind(site) == []


def test_the_report_overwrites_only_a_report(site):
    check = start_on_linux(site, SHM, f"--report={site.folder}/./margay.yaml")
    assert check.wait() == 2
    assert "is not an earlier report" in check.log
    assert "gpu0" in site.config.read_text()
    for _ in range(2):
        start_on_linux(site, SHM, "--only", "steering").expect_success()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda how: how.name)
def test_an_interrupted_check_stops_its_programs_and_still_reports(site, how):
    inherited = signal.signal(how, signal.SIG_DFL)  # The tests may be under nohup.
    try:
        check = start(site, "--only", "port", "--rate=1", "--requests=100")
    finally:
        signal.signal(how, inherited)
    while not any(command_of(str(pid)).startswith("margay\0load") for pid in check.family()):
        assert "The report is" not in check.log
    family = check.family()
    check.send(how)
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
        ("--dpu=true", 1, "FAIL  set-up: mktemp named no folder on the DPU"),
    ],
)
def test_a_mistake_gets_its_cause(site, option, status, words):
    check = start(site, option)
    assert check.wait() == status
    assert words in check.log
