"""A host whose start goes wrong, and `margay-host check`, which finds that out beforehand."""

import json
import signal

import pytest

from rig import config, doctor, programs
from rig.client import Message, reply
from rig.process import Process

ECHO = config.service("echo", 7000, "margay", timeout="60s")


def bad_start(how):
    return ECHO | {"kernel": str(programs.built("tests/faults/bad_start.so")), "args": {"how": how}}


def check(*arguments):
    return doctor.run_cli("check", *arguments, program=programs.built(programs.HOST))


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT], ids=lambda how: how.name)
def test_a_start_that_hangs_still_obeys_a_stop_signal(site, how):
    site.configure(bad_start("hang"))
    with Process([programs.built(programs.HOST), "--config", site.config]) as host:
        host.wait_for("the constructor runs")
        host.stop(how)
    assert "stopped by a signal before the host was ready" in host.log
    assert not (site.folder / "gpu0.sock").exists()


@pytest.mark.parametrize("options", [[], ["--start-workers"]])
def test_check_leaves_a_running_host_alone(site, fleet, options):
    hosts = [fleet.host()]
    site.configure(ECHO, hosts=hosts)
    site.start_host()
    dpu, client = fleet.start_dpu(ECHO, hosts)
    dpu.wait_for_host()
    site.host.wait_for("a DPU connected")
    socket, log = (site.folder / "gpu0.sock").stat(), site.host.log

    result = check(site.config, *options)
    assert result.stdout == "host gpu0: 1 service(s) set up on the cpu backend, for 1 worker(s)\n"
    assert result.returncode == 0
    assert client.call(Message(1)) == reply(1)
    assert ((site.folder / "gpu0.sock").stat(), site.host.log) == (socket, log)


def test_check_makes_no_file(site):
    site.configure(ECHO)
    assert check("--config", site.config).returncode == 0
    assert list(site.folder.iterdir()) == [site.config]


@pytest.mark.parametrize(
    ("service", "said"),
    [
        ({"kernel": "lenett"}, 'did you mean "lenet"?'),
        ({"kernel": "./absent.so"}, "cannot load the plug-in"),
        ({"kernel": "lenet", "args": {"weights": "absent.safetensors"}}, "absent.safetensors"),
        ({"args": {"colour": "red"}}, 'unknown argument "colour"'),
        ({"framing": "sokperf"}, 'did you mean "sockperf"'),
    ],
)
def test_check_says_what_a_start_would(site, service, said):
    site.configure(ECHO | service)
    result = check(site.config)
    started = doctor.run_cli("--config", site.config, program=programs.built(programs.HOST))
    assert (result.returncode, result.stdout, started.returncode) == (2, "", 2)
    assert said in result.stderr
    assert result.stderr.partition("error: ")[2] == started.stderr.partition("error: ")[2]


@pytest.mark.parametrize(
    ("host", "said"),
    [
        ({"key_file": "absent.key"}, "cannot use key_file"),
        ({"endpoint": "absent/gpu0.sock"}, "No such file or directory"),
        ({"endpoint": "margay.yaml/gpu0.sock"}, "Not a directory"),
        ({"endpoint": "margay.yaml"}, "another kind of file is there"),
        ({"link": "verbs", "endpoint": "198.19.0.1:7471", "key_file": "margay.key"}, "RDMA"),
        ({"backend": "cuda", "device": 1023}, "GPU"),
    ],
)
def test_check_finds_what_the_machine_lacks(site, host, said):
    config.write_key(site.folder)
    site.configure(ECHO, host=host)
    result = check(site.config)
    assert result.returncode == 2
    assert said in result.stderr.partition("error: ")[2]
    if "device" not in host:
        assert check(site.config, "--kernels-only").returncode == 0


def test_check_takes_the_host_by_name_as_serving_does(site):
    site.configure(ECHO, hosts=[config.host("a"), config.host("b", key_file="absent.key")])
    assert [check(site.config, "--name", name).returncode for name in "abc"] == [0, 2, 2]
    assert "give --name with one of a, b" in check(site.config).stderr


@pytest.mark.parametrize(("how", "status"), [("well", 0), ("crash", 2), ("exit", 2)])
def test_a_constructor_spoils_neither_the_report_nor_the_exit_status(site, how, status):
    site.configure(bad_start(how))
    result = check(site.config, "--json")
    assert "the constructor runs" in result.stderr
    error = json.loads(result.stdout)["error"]
    assert result.returncode == status
    assert error.startswith("a kernel crashed while it was loaded or set up") if status else error is None
