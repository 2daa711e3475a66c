"""What `margay load` gives gnuplot to draw, from its own run and from saved ones."""

import json
import os
import re
from xml.etree import ElementTree

import pytest

from commands import PATIENT, echo, margay, runs_of
from rig.errors import require_tool

NO_FAULTS = dict.fromkeys(["lost", "one_way", "pending", "duplicates", "strays", "socket_drops"], 0)


def saved_run(rate, ok, median, **keys):
    """Of 100 requests, with only the keys that release 0.1.0 wrote."""
    latency = {"min": 1, "p50": median, "p90": median * 2, "p99": median * 3, "p99.9": median * 4}
    figures = {"rate": rate, "reply_rate": rate * ok / 100, "sent": 100, "ok": ok, "failed": {}}
    return NO_FAULTS | figures | {"kept_rate": True, "latency_us": latency if ok else None} | keys


def save(folder, name, *runs):
    (folder / name).write_text(json.dumps({"runs": runs}))
    return "--compare", name


def curves_drawn(folder, *arguments):
    """The points of each curve of each chart, as a stand-in for gnuplot was given them."""
    (folder / "gnuplot").write_text("#!/bin/sh\nexec cat > script\n")
    (folder / "gnuplot").chmod(0o755)
    environment = os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"}
    result = margay("load", "--plot", "a.svg", *arguments, cwd=folder, env=environment)
    assert (result.returncode, result.stdout) == (0, b""), result.stderr

    def points(rows):
        return [tuple(map(float, row.split())) for row in rows.splitlines()]

    charts = (folder / "script").read_text().split("\nplot ")[1:]
    return [
        list(map(points, re.findall(r"^((?:[\d.]+ [\d.]+\n)+)e$", chart, re.MULTILINE))) for chart in charts
    ]


def test_each_chart_has_the_figures_of_both_runs(tmp_path):
    overloaded = saved_run(2000, 50, 20, failed={"busy": 30, "kernel_error": 10}, lost=10)
    old = save(tmp_path, "old.json", overloaded, saved_run(1000, 100, 10), saved_run(4000, 0, 0, lost=100))
    in_time = {"in_time": 60, "in_time_rate": 1200, "latency_distribution_us": [[0, 2], [75, 6]]}
    refusing = saved_run(2000, 80, 5, failed={"deadline_passed": 20}, **in_time)
    new = save(tmp_path, "new.json", refusing, saved_run(3000, 100, 7))
    latency, distribution, throughput, refusals = curves_drawn(tmp_path, *old, *new)

    assert latency[:2] == [[(1000, 10), (1000, 20)], [(1600, 5), (3000, 7)]]
    assert latency[6:] == [[(1000, 20)], [(1600, 5)]]  # The rings.
    assert distribution == [[(1, 1), (2, 20), (10, 40), (100, 60), (1000, 80)], [(1, 2), (4, 6)]]
    assert throughput == [
        [(1000, 1000), (2000, 1000), (4000, 0)],
        [(2000, 1600), (3000, 3000)],
        [(2000, 1200)],
    ]
    assert refusals == [
        [(1000, 0), (2000, 0.3), (4000, 0)],
        [(2000, 0.2), (3000, 0)],
        [(1000, 0), (2000, 0.5), (4000, 1)],
        [(2000, 0.4), (3000, 0)],
    ]


def test_a_run_is_drawn_beside_a_saved_one_whose_name_stays_text(mock, tmp_path):
    require_tool("gnuplot", "gnuplot-nox")
    sweep = "load", *mock(echo()).target(), "--rate", "2k,4k", "--count", 20, *PATIENT, "--json"
    first = margay(*sweep)
    for run in runs_of(first):
        percents, times = zip(*run["latency_distribution_us"], strict=True)
        assert (percents[-1], list(times)) == (95, sorted(times))
        assert (times[0], times[percents.index(50)]) == (run["latency_us"]["min"], run["latency_us"]["p50"])

    name = "`touch ran` <a_b> ]]>.json"
    (tmp_path / name).write_bytes(first.stdout)
    runs_of(margay(*sweep, "--plot", "a.svg", "--compare", name, cwd=tmp_path))
    assert {file.name for file in tmp_path.iterdir()} == {name, "a.svg"}
    elements = ElementTree.parse(tmp_path / "a.svg").iter("{http://www.w3.org/2000/svg}text")
    texts = ["".join(element.itertext()).strip() for element in elements]
    assert {name, "this run", "offered", "refused", "50%", "Percentile of the replies"} <= set(texts)
    assert texts.count("at 4000 a second") == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\x1b[2J", "parse error"),
        ("[" * 100_000, "parse error"),
        ("{}", "'runs' not found"),
        ('{"runs": []}', "has no runs"),
        (json.dumps({"runs": [saved_run(-5, 1, 1)]}), "-5 is out of range"),
        (json.dumps({"runs": [saved_run(5, 1, 1, sent="many")]}), "must be number"),
    ],
    ids=range(6),
)
def test_a_file_that_is_no_result_is_refused_before_anything_is_sent(mock, tmp_path, content, message):
    server = mock(echo())
    (tmp_path / "a.json").write_text(content)
    result = margay(
        "load", server.address, "--rate", 1, "--plot", "a.svg", "--compare", "a.json", cwd=tmp_path
    )
    assert (result.returncode, server.requests) == (2, [])
    assert re.fullmatch(rf'[ -~]*"a.json" is not the output[ -~]*{message}[ -~]*\n', result.stderr)


def test_compare_needs_a_plot_that_can_hold_the_runs(tmp_path):
    saved = save(tmp_path, "a.json", saved_run(5, 1, 1))
    for arguments, message in [
        (saved, "requires --plot"),
        (("--plot", "a.svg", *saved * 5), "at most 4 runs"),
        (("--plot", "a.svg", "--compare", "/dev/zero"), "over 16 MiB"),
        (("--plot", "a.svg", *saved, "--json"), "--rate is required"),
        ((), "--rate is required"),
    ]:
        result = margay("load", *arguments, cwd=tmp_path)
        assert result.returncode == 2
        assert message in result.stderr
