"""Usage, roles, output, running the probe, and machines that make no sense."""

import os
import re
import shutil
from pathlib import Path

import pytest

from machine import GPU, POOL, PORT, SHM, VERBS
from rig import config, doctor, programs
from rig.doctor import run_cli


def test_help_and_version_need_nothing():
    assert re.fullmatch(r"margay \d+\.\d+\.\d+\n", run_cli("--version").stdout)
    for arguments, word in (["--help"], "doctor"), (["doctor", "--help"], "--dpu"):
        result = run_cli(*arguments)
        assert result.returncode == 0
        assert word in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name a command; the commands are check, doctor"),
        (["CONFIG"], 'margay.yaml" is not a command; the commands are check, doctor'),
        (["chekc", "CONFIG"], '"chekc" is not a command'),
        (["check"], "file is required"),
        (["check", "absent.yaml"], "cannot read the configuration"),
        (["doctor"], "file is required"),
        (["doctor", "absent.yaml"], "cannot read the configuration"),
        (["doctor", "/dev/null"], "/dev/null"),
        (["doctor", "CONFIG", "--gpu"], "--gpu"),
        (["doctor", "CONFIG", "--host", "gpu1"], 'no host "gpu1"; give --host one of gpu0'),
        (["doctor", "CONFIG", "--root", "absent"], "absent"),
        (["doctor", "CONFIG", "--probe-timeout", "0"], "--probe-timeout"),
    ],
)
def test_bad_usage_exits_2(machine, arguments, message):
    result = run_cli(*(machine.config if word == "CONFIG" else word for word in arguments))
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize(
    ("options", "roles"),
    [
        ([], {"dpu", "a", "b"}),
        (["--dpu"], {"dpu"}),
        (["--host"], {"a", "b"}),
        (["--host", "b"], {"b"}),
        (["--host=a", "--dpu"], {"dpu", "a"}),
    ],
)
def test_options_choose_the_roles(machine, options, roles):
    machine.configure(hosts=[config.host("a", **VERBS), config.host("b", backend="cuda")])
    findings = machine.examine(*options).findings
    assert {finding.host if finding.role == "host" else "dpu" for finding in findings} == roles


def test_text_says_what_json_does(machine):
    machine.set_memlock(65536)
    findings = machine.examine().findings
    result = run_cli("doctor", *machine.arguments())
    assert result.returncode == 1
    for finding in findings:
        line = rf"^  {finding.status}  {finding.check} +(to gpu0: )?{re.escape(finding.found)}\n"
        remedy = rf" +remedy: {re.escape(finding.remedy)}\n" if finding.remedy else ""
        assert re.search(line + remedy, result.stdout, re.MULTILINE)
    assert result.stdout.endswith(f"\n{len(findings) - 2} pass, 1 warn, 1 fail\n")


def test_the_shipped_shm_config_does_not_fail_on_this_machine():
    report = doctor.examine(Path(__file__).resolve().parents[2] / "config/shm.yaml")
    assert "fail" not in report.troubles.values()
    assert report.checks[:2] == ["hugepages", "lcores"]


def test_it_changes_nothing(machine):
    def snapshot():
        return {file: (file.stat().st_mtime_ns, file.read_bytes()) for file in machine.files()}

    machine.add_hugepages(2048, pages=0, free=0)
    before = snapshot()
    assert machine.examine().troubles == {"hugepages": "fail"}
    assert snapshot() == before


@pytest.mark.parametrize("place", ["bin", "host_gpu", "path", None])
def test_margay_host_is_found_beside_it_in_the_build_tree_or_on_path(machine, place):
    folder = machine.folder / "a b;$c"
    (folder / "bin").mkdir(parents=True)
    program = shutil.copy(programs.built(doctor.CLI), folder / "bin")
    if place:
        machine.write_probe(folder / place / "margay-host")
    environment = os.environ | {"PATH": str(folder / "path")}
    result = run_cli("doctor", machine.config, "--root", machine.root, program=program, env=environment)
    assert result.returncode == (0 if place else 1)
    assert ("NVIDIA H100" if place else "cannot be started: No such file") in result.stdout


@pytest.mark.parametrize(
    ("options", "backend", "runs"), [([], "cuda", True), (["--dpu"], "cuda", False), ([], "cpu", False)]
)
def test_the_probe_runs_only_where_a_gpu_matters(machine, options, backend, runs):
    machine.probe_script = ': >"$0.ran"'
    machine.configure(backend=backend)
    machine.examine(*options)
    assert machine.margay_host.with_suffix(".ran").exists() == runs


@pytest.mark.parametrize(
    ("script", "found"),
    [
        ("exit 3", "exited with status 3"),
        ("kill -KILL $$", "signal 9"),
        ("exec yes", "printed more than"),
        ("echo hello", "not a report"),
        ("echo '[]'", "not a report"),
        ("""echo '{"runtime_version": 13}'""", "not a report"),
    ],
)
def test_a_broken_probe_is_one_finding(machine, script, found):
    machine.probe_script = script
    report = machine.examine()
    assert report.troubles == {"driver": "fail"}
    assert found in report["driver"].found


@pytest.mark.parametrize("redirection", ["", ">&-"])
def test_a_probe_that_hangs_is_ended(machine, redirection):
    # Left alive, it would hold the standard error that `examine` reads to its end.
    machine.probe_script = f"exec sleep 100 {redirection}"
    assert "did not finish within 0.2 s" in machine.examine("--probe-timeout", "200ms")["driver"].found


def test_odd_bytes_reach_neither_a_terminal_nor_json(machine):
    (machine.root / "sys/module/nvidia/version").write_bytes(b"5\x1b[2J\xff\n")
    assert "driver 5?[2J" in run_cli("doctor", *machine.arguments()).stdout
    assert machine.examine()["driver"].found.startswith("driver 5\x1b[2J\ufffd")


def spoil(file, how):
    file.unlink()
    if how == "garbled":
        file.write_bytes(b"\xff\x00-1 0x- :\n" * 8)
    elif how == "unreadable":
        file.mkdir()


spoilings = pytest.mark.parametrize("how", ["missing", "garbled", "unreadable"])


@spoilings
@pytest.mark.parametrize(
    ("file", "troubles"),
    [
        (f"{POOL}/free_hugepages", {"hugepages": "fail"}),
        ("proc/mounts", {"hugepages": "warn"}),
        ("proc/self/limits", {"memlock": "warn"}),
        ("sys/devices/system/cpu/online", {"lcores": "warn"}),
        (f"{PORT}/state", {"rdma_devices": "fail"}),
        (f"{PORT}/gids/3", {"gid": "warn"}),
        (f"{PORT}/gid_attrs/types/3", {"gid": "warn"}),
        (f"sys/devices/{GPU}/resource", {"bar1": "warn"}),
    ],
)
def test_a_spoilt_file_troubles_only_its_own_check(machine, how, file, troubles):
    spoil(machine.root / file, how)
    assert machine.examine().troubles == troubles


@spoilings
def test_with_every_file_spoilt_nothing_passes_but_the_key_and_what_other_programs_say(machine, how):
    for file in machine.files():
        spoil(file, how)
    passed = {finding.check for finding in machine.examine().findings if finding.status == "pass"}
    assert passed == {"key_file", "kernel_names", "kernels", "driver", "gpu", "gpu_sharing", "write_ordering"}


def test_shm_and_cpu_are_only_warned_on_a_machine_with_nothing(machine):
    for folder in "sys", "proc", "dev":
        machine.remove(folder)
    machine.configure(SHM)
    assert machine.examine().troubles == {"hugepages": "warn", "lcores": "warn"}


@pytest.mark.parametrize("role", ["--dpu", "--host"])
@pytest.mark.parametrize(
    ("change", "status", "found"),
    [
        (Path.unlink, "fail", "No such file or directory"),
        (lambda key: key.write_text("short\n"), "fail", "it has fewer than 16 characters"),
        (lambda key: key.chmod(0o644), "warn", "may be read by every user"),
    ],
)
def test_the_key_must_be_usable_and_private(machine, role, change, status, found):
    change(machine.key)
    report = machine.examine(role)
    assert report.troubles == {"key_file": status}
    assert report["key_file"].found.endswith(found)
