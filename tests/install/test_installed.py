"""An installed margay. tools/compat-check also runs these where there is no checkout."""

import os
import re
import shlex
import subprocess

import pytest

from rig import config, wire
from rig.process import Process, run
from serving import ECHO, LENET, check_echo_and_lenet, notify_socket, started


def nf_command(prefix, file, kind):
    """The line that `margay check` prints with that flag in it."""
    (line,) = re.findall(
        rf"^  (margay-nf .*{kind}.*)", run(prefix / "bin/margay", "check", file), re.MULTILINE
    )
    program, *arguments = shlex.split(line)
    return [prefix / "bin" / program, *arguments]


@pytest.mark.parametrize("large", [False, True])
def test_it_says_when_it_is_ready_and_serves_with_the_line_that_check_prints(prefix, folder, large):
    services, keys = [ECHO, LENET], {}
    if large:
        services = [ECHO | {"backlog": 32768}, LENET]
        keys["groups"] = [config.group(0, services) | {"lcore": 9}, config.group(1, services) | {"lcore": 4}]
    file = config.write(folder, services, name="it's $a file.yaml", **keys)
    with (
        wire.veth(),
        started([prefix / "bin/margay-host", "--config", file], folder),
        started(nf_command(prefix, file, "--no-huge"), folder) as nf,
    ):
        check_echo_and_lenet(nf, prefix)


@pytest.mark.parametrize("program", ["margay-nf", "margay-host"])
def test_a_program_that_cannot_serve_never_says_that_it_is_ready(prefix, folder, program):
    kernel = "absent" if program == "margay-host" else "echo"
    file = config.write(folder, [config.service("lost", 7000, "raw", kernel=kernel)])
    command = [prefix / "bin" / program, "--config", file]
    if program == "margay-nf":
        command = nf_command(prefix, file, "--no-huge")  # Its interface is missing.
    with notify_socket(folder) as listener:
        variables = {"NOTIFY_SOCKET": listener.getsockname(), "RUNTIME_DIRECTORY": str(folder)}
        with Process(command, variables) as failing:
            assert failing.wait() in (1, 2)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.recv(4096)


def test_margay_serve_finds_the_programs_beside_it(prefix, folder):
    with started([prefix / "bin/margay", "serve", "hello", "--workers=1"], folder):
        assert run(prefix / "bin/margay", "call", "") == "hello from local worker 0"


def test_the_example_configs_load(prefix):
    for name in "shm", "verbs", "bluefield", "lynx":
        assert "Groups" in run(prefix / "bin/margay", "check", prefix / f"share/margay/config/{name}.yaml")


def test_an_example_kernel_builds_against_the_header_and_runs(prefix, folder):
    script = """
        cp "$0/share/margay/examples/scale.cpp" .
        g++ -shared -fPIC $(pkg-config --define-prefix --cflags margay) scale.cpp -o scale.so
        printf '\\0\\0\\200\\77' >one
        "$0/bin/margay-host" try ./scale.so one --arg factor=10 --as f32 --backend cpu
    """
    environment = os.environ | {"PKG_CONFIG_PATH": str(prefix / "share/pkgconfig")}
    output = subprocess.check_output(["sh", "-ec", script, prefix], cwd=folder, env=environment, text=True)
    assert output == "10\n"


def test_the_c_example_builds_with_pkg_config_as_c_and_as_cpp_and_runs(prefix, folder):
    libraries = next(prefix.glob("lib*/**/libmargay-client.so")).parent
    script = """
        cp "$0/share/margay/client-examples/pipeline.c" .
        flags=$(pkg-config --define-variable=prefix="$0" --cflags --libs margay-client)
        gcc -std=c99 -Wall -Wextra -Wpedantic -Werror pipeline.c -o as-c $flags
        g++ -std=c++11 -Wall -Wextra -Wpedantic -Werror -x c++ pipeline.c -o as-cpp $flags
        ./as-c tcp://127.0.0.1:7070 one two | sort
        ./as-cpp 127.0.0.1:7070 three
    """
    paths = {"PKG_CONFIG_PATH": str(libraries / "pkgconfig"), "LD_LIBRARY_PATH": str(libraries)}
    with started([prefix / "bin/margay", "serve", "echo", "--workers=1"], folder):
        output = subprocess.check_output(["sh", "-ec", script, prefix], cwd=folder, env=os.environ | paths)
    assert output == b"one: one\ntwo: two\nthree: three\n"
