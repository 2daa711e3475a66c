"""`margay check`. tests/install runs margay-nf with the line that it prints."""

import re
import shlex

import pytest

from machine import ECHO, VERBS
from rig import config
from rig.doctor import run_cli


def check(folder, services=(ECHO,), **keys):
    result = run_cli("check", config.write(folder, services, **keys))
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def command_lines(output):
    return [shlex.split(line) for line in re.findall(r"^  margay-nf (.*)", output, re.MULTILINE)]


def test_it_adds_up_workers_and_rings_with_no_key_or_device(tmp_path):
    groups = [config.group(number, [ECHO], count=3, bytes="1MiB") for number in range(2)]
    output = check(tmp_path, hosts=[config.host(**VERBS, max_dpus=4), config.host("idle")], groups=groups)
    assert "  queue 1 on lcore 1\n    echo: 3 workers on gpu0\n" in output
    assert "gpu0: 24 workers for 4 DPUs, backend cuda, verbs at 198.19.0.1:7471\n" in output
    assert "idle: 0 workers for 1 DPU, backend cpu, shm at" in output
    # A worker has two rings, and the first two of a group have 1 KiB of slots.
    assert "DPU: 12 MiB to mirror the rings of gpu0\n  host gpu0: 48.02 MiB of rings\n" in output


@pytest.mark.parametrize(
    ("port", "arguments"),
    [
        (1, []),
        ("0000:03:00.0", ["-a", "0000:03:00.0"]),
        ("mlx5_core.sf.2", ["--no-pci", "-a", "auxiliary:mlx5_core.sf.2"]),
        ("net_tap0", ["--no-pci", "--vdev", "net_tap0"]),
        ("a';$(b)", ["-a", "a';$(b)"]),
    ],
)
def test_the_line_has_the_lcores_and_the_port(tmp_path, port, arguments):
    groups = [config.group(0, [ECHO]) | {"lcore": 2}, config.group(1, [ECHO]) | {"lcore": 5}]
    (line,) = command_lines(check(tmp_path, network={"port": port}, groups=groups))
    assert line == ["-l", "2,5", "--in-memory", *arguments, "--", "--config", str(tmp_path / "margay.yaml")]


@pytest.mark.parametrize(
    ("keys", "lines"),
    [
        ({}, 2),
        ({"network": {"mtu": 9000}}, 1),
        ({"network": {"isolate": "on"}}, 1),
        ({"groups": [config.group(0, [ECHO]) | {"udp_ports": [ECHO["udp_port"]]}]}, 1),
    ],
)
def test_a_trial_is_offered_only_where_a_veth_would_do(tmp_path, keys, lines):
    assert len(command_lines(check(tmp_path, **keys))) == lines


def test_a_mistake_is_all_that_it_prints(tmp_path):
    result = run_cli("check", config.write(tmp_path, [ECHO | {"framing": "sokperf"}]))
    assert (result.returncode, result.stdout) == (2, "")
    assert re.search(r'margay.yaml:\d+: services\[0\].framing: .* did you mean "sockperf"', result.stderr)


@pytest.mark.parametrize("command", ["check", "doctor", "top"])
def test_a_file_may_follow_config_as_it_does_for_the_other_programs(tmp_path, command):
    result = run_cli(command, "--config", config.write(tmp_path, [ECHO | {"framing": "sokperf"}]))
    assert 'did you mean "sockperf"' in result.stderr


LINUX = {"stack": "linux", "address": ["127.0.0.1", "::1"]}


def test_the_linux_stack_has_no_eal_line_and_no_dpdk_memory(tmp_path):
    groups = [{"queue": 0, "rings": config.group(0, [ECHO])["rings"]}, config.group(1, [ECHO])]
    output = check(tmp_path, network=LINUX, groups=groups)
    assert command_lines(output) == [["--config", str(tmp_path / "margay.yaml")]]
    assert f"  margay serve {tmp_path / 'margay.yaml'}\n" in output
    assert "Services on 127.0.0.1, ::1, through Linux's sockets\n" in output
    assert "queue 0 on any CPU\n" in output and "queue 1 on CPU 1\n" in output
    assert not re.search("DPDK|EAL|hugepages|lcore", output)


def test_serve_is_not_offered_for_a_verbs_host(tmp_path):
    assert "margay serve" not in check(tmp_path, network=LINUX, hosts=[config.host(**VERBS)])


def test_it_shows_groups_and_where_replies_go(tmp_path):
    feed = config.service("feed", 7001, "raw", multicast=["239.1.2.3", "ff15::1"], reply_to="[::1]:9000")
    output = check(tmp_path, [feed, ECHO | {"multicast": "239.1.2.4"}], network=LINUX)
    assert "multicast to 239.1.2.3, ff15::1\n    replies to [::1]:9000, never to the sender\n" in output
    assert "multicast to 239.1.2.4, which gets no reply without `reply_to`\n" in output
