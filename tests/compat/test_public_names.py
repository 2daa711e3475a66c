"""What a release's users have written down: configs, command lines, client code and metric names."""

import json
import re
import shutil
import sys

import pytest

from checks.releases import CHECKOUT
from metrics.scraping import ADDRESS, ECHO, eventually, page
from rig import programs, wire
from rig.client import Flags, sockperf_message
from rig.doctor import CLI
from rig.process import Process, run

CLIENT_SCRIPT = """
import sys, margay
assert margay.__file__.startswith(sys.argv[1]), margay.__file__
with margay.Client(sys.argv[2], 7000, timeout=60) as client:
    bodies = [bytes([size]) * size for size in range(50)]
    assert list(client.map(bodies)) == bodies
    client.send(b"one way")
    try:
        client.call(bytes(200))
    except margay.TooLarge:
        print(client.call(b"done").decode())
"""


def test_its_example_configs_pass_the_check(release):
    examples = [path for path in release.source.glob("config/*.yaml") if "\nservices:" in path.read_text()]
    assert len(examples) >= 4
    for example in examples:
        run(programs.built(CLI), "check", example)


def test_its_first_example_is_served(site, release):
    site.config = site.folder / "shm.yaml"
    shutil.copy(release.source / "config/shm.yaml", site.config)
    site.start_host()
    site.start_nf()
    site.nf.wait_for_host()
    ping = sockperf_message(1, Flags.CLIENT | Flags.PONG, b"body")
    assert site.client({"udp_port": 11111}).ask(ping) == sockperf_message(1, Flags.PONG, b"body")
    greeting = run(programs.built(CLI, release.build), "call", "--config", site.config, "hello", "")
    assert greeting == "hello from gpu0 worker 0"


def config_keys(checkout):
    """Each key's path from the top of a config, by the schema."""
    schema = json.loads((checkout / "config/margay.schema.json").read_text())

    def under(node, path):
        if "$ref" in node:
            yield from under(schema["definitions"][node["$ref"].rpartition("/")[2]], path)
        for key, value in node.get("properties", {}).items():
            yield f"{path}.{key}"
            yield from under(value, f"{path}.{key}")
        for part in *node.get("anyOf", []), *node.get("allOf", []), *filter(None, [node.get("items")]):
            yield from under(part, path)

    return set(under(schema, ""))


def test_its_config_keys_remain(release):
    released = config_keys(release.source)
    assert ".groups.rings.count" in released
    assert released - config_keys(CHECKOUT) == set()


@pytest.mark.parametrize("program", [programs.NF, programs.HOST, CLI])
def test_its_commands_and_options_remain(release, program):
    def help_of(build, *command):
        return run(programs.built(program, build), *command, "--help")

    def options(text):
        return set(re.findall(r"--[a-z][-a-z]+", " ".join(re.findall(r"^  -\S+", text, re.MULTILINE))))

    commands = re.findall(r"^  (\w+)  ", help_of(release.build).partition("Subcommands:")[2], re.MULTILINE)
    assert commands or program == programs.NF
    for command in [[], *([name] for name in commands)]:
        released = options(help_of(release.build, *command))
        assert "--help" in released
        assert released - options(help_of(None, *command)) == set(), command


@pytest.mark.parametrize("released", ["clients", "servers"])
def test_the_clients_of_one_are_served_by_the_other(site, release, released):
    source, build = (release.source, release.build) if released == "clients" else (CHECKOUT, None)
    if released == "servers":
        site.nf_build = site.host_build = release.build
    site.serve(ECHO | {"max_request": 100}, metrics=ADDRESS)

    package = source / "tools/python"
    script = [sys.executable, "-B", "-c", CLIENT_SCRIPT, package, wire.DPU_ADDRESS]
    assert run("env", f"PYTHONPATH={package}", *script) == "done\n"

    margay = programs.built(CLI, build)
    target = f"{wire.DPU_ADDRESS}:7000", "--framing", "margay", "--timeout", "60s"
    assert run(margay, "call", *target, "some text") == "some text"
    with Process([margay, "call", *target, "x" * 200]) as call:
        assert call.wait() == 1
    assert "too_large" in call.log
    drops = re.compile(r"^echo +too_large +\S+ +2$", re.MULTILINE)
    eventually(lambda: run(margay, "top", "--interval=20ms", ADDRESS), drops.search)
    site.expect(replies=52, one_way=1, too_large=2)


def test_its_metrics_keep_their_names_types_and_labels(site, release):
    def series_of(build):
        site.nf_build = site.host_build = build
        site.serve(ECHO, metrics=ADDRESS)
        lines = [line for line in page().splitlines() if not line.startswith("# HELP")]
        site.finish()
        site.host.stop()
        lines += re.findall(r"margay_\w+.*", site.nf.log.replace("margay_", "margay_at_exit_"))
        return {re.sub(r' [-+.\de]+$|(?<=version=")[^"]*', "", line) for line in lines}

    released = series_of(release.build)
    assert {"# TYPE margay_ready gauge", 'margay_at_exit_in_flight{service="echo"}'} <= released
    assert released - series_of(None) == set()
