"""The command: what it makes of figures, failures and bad usage."""

import json
import sys
from dataclasses import replace
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from bench import callgrind, options, runner
from bench.figures import Figure
from rig.errors import RigError


@pytest.fixture
def run(plan, monkeypatch):
    """Runs the command with stand-ins for the named benchmarks, and returns its status and JSON."""

    def run_with(**measures):
        for name, measure in measures.items():
            monkeypatch.setitem(sys.modules, f"bench.{name}", SimpleNamespace(measure=measure))
        status = runner.run(options.parse([*measures, "--repeats=3", f"--output={plan.folder}"]))
        return status, json.loads((plan.folder / "results.json").read_text())

    return run_with


def test_failure_gives_no_figure_and_the_others_still_run(run, plan, capsys):
    def stall(_):
        raise RigError("it stalled")

    (plan.folder / "idle.svg").write_text("an earlier run's")
    status, results = run(
        idle=stall,
        verbs=lambda _: 1 / 0,
        memory=lambda plan: [Figure("size", [9, 1, plan.repeats], at_most=3, unit="MiB")],
    )

    assert status == 1
    assert results["failures"]["idle"] == "it stalled"
    assert "ZeroDivisionError" in results["failures"]["verbs"]
    assert list(results["benchmarks"]) == ["memory"]
    (size,) = results["benchmarks"]["memory"]
    assert (size["median"], size["least"], size["most"], size["met"]) == (3, 1, 9, True)
    assert results["hardware"]["cpus"] >= 2 and results["versions"]["dpdk"]
    (plot,) = plan.folder.glob("*.svg")
    assert plot.stem == "memory" and "at most 3: met" in "".join(ElementTree.parse(plot).getroot().itertext())
    assert "FAILED idle: it stalled" in capsys.readouterr().out


@pytest.mark.parametrize(("values", "status"), [([0, 2, 2], 0), ([1, 1, 9], 1)])
def test_median_decides_the_exit_status(run, values, status):
    assert run(idle=lambda _: [Figure("ratio", values, at_least=2), Figure("no target", [0])])[0] == status


@pytest.mark.parametrize("argument", ["idel", "--repeats=0", "--seconds=x", "--stall-after=nan", "baseline"])
def test_bad_usage_exits_2(argument):
    with pytest.raises(SystemExit, match="2"):
        options.parse([argument])


@pytest.mark.parametrize("name", [name for name in options.BENCHMARKS if name != "verbs"])
def test_listed_benchmark_has_a_module_that_gives_its_method(name):
    assert runner.module_of(name).__doc__ and callable(runner.module_of(name).measure)


def test_rounds_go_back_and_forth(plan):
    clock = iter(range(9))
    turns = replace(plan, repeats=3).interleave({name: lambda: next(clock) for name in "abc"})
    assert turns == {"a": [0, 5, 6], "b": [1, 4, 7], "c": [2, 3, 8]}


def test_driver_and_housekeeping_get_the_whole_cost_of_calls_into_them_once(tmp_path):
    profile = tmp_path / "callgrind.out"
    profile.write_text(
        "ob=/margay-nf\nfn=loop\n0 500\n"
        "cob=/lib/librte_net_pcap.so\ncfn=rx\ncalls=2 0\n0 300\n"
        "cfn=margay::nf::GroupCore::do_housekeeping(Time)\ncalls=4 0\n0 80\n"
        "cfn=stage\ncalls=2 0\n0 200\n"
        "ob=/lib/librte_net_pcap.so\nfn=rx\n0 250\n"
        "cob=/lib/librte_mempool_ring.so\ncfn=get\ncalls=1 0\n0 50\n"
        "totals: 1000\n"
    )
    assert callgrind.read(profile) == callgrind.Count(
        total=1000, driver=300, housekeeping=80, housekeeping_calls=4
    )
    profile.write_text("totals: 0\n")
    with pytest.raises(RigError, match="counted 0 instructions"):
        callgrind.read(profile)
