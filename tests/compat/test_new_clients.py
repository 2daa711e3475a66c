"""What today's clients and `margay top` ask for that a released margay-nf lacks."""

import json
import subprocess

import margay
import pytest

from metrics.scraping import ADDRESS, ECHO
from rig import programs, wire
from rig.doctor import CLI, run_cli
from rig.errors import require_tool
from rig.process import PATIENCE_S
from support.c_client import CallError, CClient

TARGET = f"{wire.DPU_ADDRESS}:7000"
HINT = "margay-nf 0.1.0 refuses"


@pytest.fixture
def site(site, release):
    site.nf_build = release.build
    site.serve(ECHO, metrics=ADDRESS)
    return site


def test_a_deadline_or_timing_is_refused_with_a_hint_and_plain_requests_are_served(site):
    with margay.Client(wire.DPU_ADDRESS, 7000, timeout=60) as client:
        with pytest.raises(margay.BadRequest, match=HINT):
            client.call(b"", deadline=1)
        with pytest.raises(margay.BadRequest, match=HINT):
            client.timed_call(b"")
        assert client.call(b"plain") == b"plain"

    with CClient(TARGET) as client:
        client.set_deadline_us(1000)
        with pytest.raises(CallError, match=f"^bad_request: .*{HINT}"):
            client.call(b"")
        client.set_deadline_us(-1)
        assert client.call(b"plain") == b"plain"

    for command in ["call", TARGET, "body"], ["load", TARGET, "--rate=1k", "--count=1"]:
        for option in "--deadline=1s", "--timing":
            result = run_cli(*command, option, "--timeout=60s")
            assert result.returncode == 1
            assert HINT in result.stderr
    site.expect(replies=2, bad_request=7)


def test_top_shows_what_there_is_and_names_what_there_is_not(site):
    top = "top", ADDRESS, "--interval=10ms", "--workers", "--senders"
    lacking = [f"{ADDRESS} has no /{page}, which margay-nf 0.1.0 lacks" for page in ("workers", "senders")]
    text = run_cli(*top)
    assert (text.returncode, text.stdout.splitlines()[1:3]) == (0, lacking)
    assert ["gpu0", "up", "shm"] in [line.split() for line in text.stdout.splitlines()]

    report = json.loads(run_cli(*top, "--json").stdout)
    assert (report["workers"], report["senders"], report["troubles"]) == (None, None, lacking)
    (service,) = report["services"]
    assert (service["workers_up"], service["stalled"], service["hosts"]) == (1, None, {})
    assert report["links"][0]["reconnections"] is report["lcores"][0]["longest_pause_seconds"] is None


def test_a_result_that_the_release_saved_is_drawn(site, release):
    require_tool("gnuplot", "gnuplot-nox")
    options = "--framing=margay", "--rate=10", "--count=1", "--timeout=60s", "--json"
    saved, plot = site.folder / "old.json", site.folder / "old.svg"
    saved.write_text(
        subprocess.run(
            [programs.built(CLI, release.build), "load", TARGET, *options],
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
            check=False,
        ).stdout
    )
    result = run_cli("load", "--compare", saved, "--plot", plot)
    assert result.returncode == 0, result.stderr
    assert "at 10 a second" in plot.read_text()
