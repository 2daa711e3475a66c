"""A first start that is refused says one thing, in the user's own terms, and exits 2."""

import re
import shlex
import shutil
import socket

import pytest

from rig import config
from user import PORT

ECHO = config.service("echo", PORT, "margay")


def refusal(user, *arguments):
    done = user.run("margay", "serve", *arguments)
    assert (done.returncode, done.stdout) == (2, b""), done.stderr
    (line,) = done.stderr.decode(errors="replace").splitlines()
    assert "/proc/" not in line
    return re.fullmatch(r"\S+ margay error: (.*)", line)[1]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", "target is required"),
        ("lenett", 'there is no built-in kernel "lenett"; did you mean "lenet"'),
        ("lenett --print-config", 'there is no built-in kernel "lenett"'),
        ("./absent.so", 'cannot read "./absent.so": No such file'),
        ("absent.yaml", 'cannot read "absent.yaml": No such file'),
        ("/usr", 'cannot read "/usr": Is a directory'),
        ("''", 'cannot read ""'),
        ("empty.so", "cannot load the plug-in: .*empty.so.*; a plug-in is the .so"),
        ("model.pt", '"model.pt" is a model that is not ONNX; export it'),
        ("scale.cpp", '"scale.cpp" is source code; compile it'),
        ("echo hello", 'unexpected argument "hello"'),
        ("echo -- -l 0", 'unexpected argument "-l"'),
        ("echo '--no\nsuch'", r".*--no\\nsuch"),
        ("echo --listen", "--listen"),
        ("echo --listen 7070", '--listen: expected ADDRESS:PORT.* "7070"'),
        ("echo --listen 127.0.0.1:1 --listen [::1]:2", "--listen: a service has one port"),
        ("echo --listen 127.0.0.1:7 --listen 127.0.0.1:7", "--listen: this address is listed twice"),
        ("echo --listen 239.1.2.3:7070", "--listen: expected a unicast or wildcard address"),
        ("echo --listen 198.18.0.77:7070", "--listen: cannot listen on 198.18.0.77:7070"),
        ("echo --listen 127.0.0.1:80", "--listen: cannot listen on 127.0.0.1:80: Permission denied"),
        ("echo --framing sokperf", '--framing: .*did you mean "sockperf"'),
        ("echo --backend gpu", "--backend: expected auto, cuda or cpu.* the GPU's backend is cuda$"),
        ("echo --backend cuda", "--backend cuda, but there is no usable GPU.* use --backend cpu$"),
        ("echo --workers 0", "--workers: expected a whole number from 1 to 4096"),
        ("echo --metrics 9464", "--metrics: expected"),
        ("echo --arg size", '--arg: expected NAME=VALUE, found "size"'),
        ("echo --arg a=1 --arg a=2", '--arg: "a" is given twice'),
        ("echo --arg a=\udcff", ".* is not text in UTF-8"),
        (
            "echo --arg '`metrics`: \n=1'",
            r'unknown argument "`metrics`: \\n" \(--arg\); the kernel takes none',
        ),
        ("busy_wait --arg microseconds=soon", r'argument "microseconds" \(--arg\): expected a number'),
        ("lenet --arg weights=absent", ".*/absent.*No such file"),
        ("margay.yaml --workers 2", '--workers is not for a config; set it in "margay.yaml"'),
        ("margay.yaml --listen [::1]:7", "--listen is not for a config"),
        ("margay.yaml --backend gpu", "--backend: expected"),
    ],
)
def test_a_mistake_on_the_command_line(user, arguments, expected):
    user.write_config(ECHO)
    (user.home / "empty.so").touch()
    assert re.match(expected, refusal(user, *shlex.split(arguments)))


def test_a_port_that_another_margay_serves(user):
    user.serve("echo")
    assert refusal(user, "hello").startswith(
        "--listen: cannot listen on 127.0.0.1:7070: Address already in use"
    )
    user.client().check_echo(5)


def test_a_metrics_port_in_use(user):
    with socket.create_server(("127.0.0.1", 9464)):
        assert re.match(
            "--metrics: cannot listen on 127.0.0.1:9464: Address already in use",
            refusal(user, "echo", "--metrics=127.0.0.1:9464"),
        )


def test_a_mistake_in_a_config_is_named_by_its_own_line_as_margay_host_would(user):
    many = [config.service(f"echo{port}", port, "raw") for port in range(7001, 7004)]
    for wrong in {"framing": "none"}, {"kernel": "absent"}, {"args": {"size": 1}}:
        user.write_config(*many, ECHO | wrong)
        said = refusal(user, "margay.yaml")
        assert re.match(r"margay\.yaml:\d\d: ", said)
        assert (
            user.run("margay-host", "--config", "margay.yaml").stderr.decode().endswith(f" error: {said}\n")
        )


def test_a_config_that_is_for_other_machines(user):
    user.write_config(ECHO, network={})
    assert "give EAL's arguments after `--`" in refusal(user, "margay.yaml")
    verbs = config.host(link="verbs", endpoint="198.19.0.1:7471", key_file="margay.key")
    user.write_config(ECHO, hosts=[verbs])
    assert "host gpu0 has a verbs link" in refusal(user, "margay.yaml")


def test_a_program_that_is_missing_or_dies_without_a_word(user):
    for name in "margay", "margay-host":
        shutil.copy(user.installed / name, user.home)
    user.installed = user.home
    if not shutil.which("margay-nf"):
        assert refusal(user, "echo").startswith('cannot start "margay-nf": ')
    (user.home / "margay-nf").write_text("#!/bin/sh\nkill -KILL $$\n")
    (user.home / "margay-nf").chmod(0o755)
    assert refusal(user, "echo") == "margay-nf was killed by signal 9 (Killed) as it started"
