"""The GPU benchmarks' harness, on the CPU backend. No figure here says anything of speed."""

import json
import math
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from bench.gpu import end_to_end, lenet_peer
from bench.gpu.__main__ import Results
from bench.gpu.comparisons import COMPARISONS, Machine
from bench.gpu.runs import LENET_PEER, Bench, Contestant, Run, best, read_table
from rig import fashion_mnist, programs
from rig.errors import RigError, UnavailableError

RING_BENCH = "tools/bench/ring-bench"
WRONG_BYTE, OLD_REPLY, NO_REPLY, STALL = range(101, 105)  # The request sizes of faulty_echo.cpp.
H100, H200 = Machine("NVIDIA H100 80GB HBM3", 132), Machine("NVIDIA H200", 132)


def drive(tmp_path, *options):
    path = tmp_path / "new/results.json"
    command = [sys.executable, "-Bm", "bench.gpu", "--backend=cpu", "--seconds=0.01", f"--json={path}"]
    done = subprocess.run([*command, *options], capture_output=True, text=True, timeout=110)
    return done, json.loads(path.read_text())


def cpu_bench(tmp_path, **changes):
    return replace(Bench("cpu", 1, 0.01, 60, math.inf, tmp_path), **changes)


def faulty_echo(size, **more):
    setting = {"kernel": programs.built("tests/gpu_bench/echo.so"), "bytes": size, **more}
    return Contestant("margay", [programs.built(RING_BENCH)], setting)


def test_stand_ins_go_through_every_comparison_and_nothing_is_judged(tmp_path):
    if not fashion_mnist.available():
        pytest.skip("no Fashion-MNIST test set (Debian package: dataset-fashion-mnist)")
    done, results = drive(tmp_path, "--repeats=1")
    assert done.returncode == 0, done.stdout + done.stderr
    assert list(results["benchmarks"]) == [f"{name} (CPU stand-ins, no GPU)" for name in COMPARISONS]
    assert (results["backend"], results["failures"], results["skips"]) == ("cpu", {}, {})
    assert {run["contestant"] for run in results["runs"]} == {
        "margay",
        "flag",
        "launch",
        "graph",
        "copy",
        "NumPy",
    }
    assert "2" in {run["setting"].get("groups") for run in results["runs"]}
    figures = [figure for section in results["benchmarks"].values() for figure in section]
    assert all(figure["met"] is None and figure["median"] > 0 for figure in figures)
    assert "No target is judged" in done.stdout


def test_the_real_programs_give_figures_from_end_to_end(tmp_path):
    done, results = drive(tmp_path, "--repeats=1", "--only=end-to-end")
    assert done.returncode == 0, done.stdout + done.stderr
    (figures,) = results["benchmarks"].values()
    measures = "round trip, p50", "round trip, p99", "rate"
    names = {f"{kernel} {measure}" for kernel in ("echo", "lenet") for measure in measures}
    assert {figure["name"] for figure in figures if figure["median"] > 0} == names | {"lenet start"}


def test_models_are_timed_alone_and_beside_a_kernel(tmp_path):
    done, results = drive(tmp_path, "--repeats=1", "--only=models")
    assert done.returncode == 0, done.stdout + done.stderr
    for reason in results["skips"].values():
        pytest.skip(reason)
    (figures,) = results["benchmarks"].values()
    titles = "{} alone, p99", "{} beside echo, p99", "echo beside {}, p99"
    names = {title.format(model) for model in ("forest", "MiniLM", "ResNet-18") for title in titles}
    assert {figure["name"] for figure in figures if figure["median"] > 0} == names


def test_a_wrong_echo_gives_no_figure_from_end_to_end(tmp_path):
    bench, port = cpu_bench(tmp_path), end_to_end.free_port()
    with end_to_end.serving(bench, str(programs.built("tests/gpu_bench/echo.so")), port):
        options = [f"--size={WRONG_BYTE}", "--expect-echo", "--warm-up=50ms", "--timeout=5s"]
        with pytest.raises(RigError, match="got a wrong reply"):
            end_to_end.load(bench, port, 2000, options)


def test_a_failed_run_gives_no_figure_and_the_next_comparison_still_runs(tmp_path, monkeypatch):
    real, plug_in = programs.built(RING_BENCH), programs.built("tests/gpu_bench/echo.so")
    wrapper = tmp_path / RING_BENCH
    wrapper.parent.mkdir(parents=True)
    wrapper.write_text(
        f'#!/bin/bash\n[[ $* == *--bytes=64* ]] && set -- --backend=cpu --seconds=0.01 --kernel="{plug_in}" '
        f'--bytes={WRONG_BYTE}\nexec "{real}" "$@"\n'
    )
    wrapper.chmod(0o755)
    monkeypatch.setenv("MARGAY_BUILD_DIR", str(tmp_path))
    done, results = drive(tmp_path, "--repeats=1", "--only=round-trip", "--only=echo-bytes")
    assert done.returncode == 1
    ((failed, reason),) = results["failures"].items()
    assert failed.startswith("round-trip")
    assert "a reply was wrong" in reason
    assert [name.split()[0] for name in results["benchmarks"]] == ["echo-bytes"]


@pytest.mark.parametrize(
    ("size", "complaint"), [(WRONG_BYTE, "was wrong"), (OLD_REPLY, "was wrong"), (NO_REPLY, "was dropped")]
)
def test_ring_bench_fails_on_a_faulty_echo(tmp_path, size, complaint):
    with pytest.raises(RigError, match=complaint):
        cpu_bench(tmp_path).run(faulty_echo(size, groups=2), 0.01)


def test_the_faulty_echo_passes_where_it_is_sound(tmp_path):
    (run,) = cpu_bench(tmp_path).run(faulty_echo(100, groups=2), 0.01)
    assert run.p50_us <= run.p99_us


def test_ring_bench_ends_itself_when_a_kernel_stalls(tmp_path):
    contestant = faulty_echo(STALL, backend="cpu", idle="adaptive", seconds=0.01, patience=0.3)
    command = [*contestant.command, *(f"--{name}={value}" for name, value in contestant.setting.items())]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert "the run stalled" in done.stderr
    with pytest.raises(RigError, match="no figures"):
        read_table(done.stdout)


def test_a_peer_that_stalls_is_ended_and_a_spent_budget_starts_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("bench.gpu.runs.GRACE_S", 0)
    sleeper = Contestant("peer", ["sh", "-c", "exec sleep 600"])
    with pytest.raises(RigError, match="peer: sh stalled"):
        cpu_bench(tmp_path, patience_s=0.05).run(sleeper, 0.01)
    with pytest.raises(RigError, match="--budget allows is spent"):
        cpu_bench(tmp_path, deadline=0).run(sleeper, 0.01)


def test_a_missing_pytorch_is_a_skip_with_the_reason(tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError(name='torch')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with pytest.raises(UnavailableError, match="has no PyTorch"):
        cpu_bench(tmp_path, backend="cuda").run(Contestant("PyTorch", LENET_PEER), 0.01)


@pytest.mark.parametrize("fault", ["wrong", "nan", "old"])
def test_the_lenet_peer_fails_on_a_bad_reply(fault):
    expected = np.full((2, 10), 0.1)

    class Lane:
        reply, rounds = np.zeros((2, 10), np.float32), 0

        def send(self):
            self.rounds += 1

        def wait(self):
            if self.rounds < 3 or fault != "old":
                self.reply[:] = expected
            if self.rounds >= 3 and fault != "old":
                self.reply[0, 3] = {"wrong": 0.13, "nan": np.nan}[fault]

    lane = Lane()
    with pytest.raises(RigError, match="a reply was wrong"):
        lenet_peer.time_lanes([lane], expected, 0.01)
    assert lane.rounds == 3


def test_only_rows_of_positive_figures_are_read():
    titles = "a warning\nbatch requests/s p50_us p99_us\n"
    assert read_table(titles + "warning: 1 of 2 3 4\n8 1000 2 3\n") == [Run({"batch": "8"}, 1000, 2, 3)]
    for row in ("8 0 2 3", "8 nan 2 3", "8 inf 2 3", "8 1000 2"):
        with pytest.raises(RigError):
            read_table(titles + row)


def test_the_best_run_is_the_fastest_under_the_bound_or_else_the_closest():
    runs = [Run({}, rate, 1, p99) for rate, p99 in ((5, 120), (9, 200), (7, 199), (4, 110))]
    assert [best(runs, bound).rate for bound in (math.inf, 200, 100)] == [9, 7, 4]


class ScriptedBench(Bench):
    """Answers as a GPU might, to test the arithmetic and the verdicts."""

    torch_present = True

    def output(self, contestant, options, limit_s):
        setting = contestant.setting
        if contestant.name == "PyTorch":
            if not self.torch_present:
                raise UnavailableError("no PyTorch")
            rows = {"64": "64 5e5 90 100", "128": "128 9e5 150 190", "256": "256 2e6 190 250"}
            chosen = (rows[batch] for batch in setting["batch"].split(",") if batch in rows)
            return "\n".join(["batch requests/s p50_us p99_us", *chosen])
        if setting.get("kernel") == "lenet":
            row = "9e6 150 210" if setting["batch"] >= 8 else f"{setting['batch'] * 4.75e5} 90 150"
        elif contestant.name == "copy":
            row = f"{(40e9 if setting['bytes'] > 8 << 20 else 30e9) / setting['bytes']} 1 1"
        elif setting["bytes"] == 1024:
            row = f"{30e9 / 1024} 1 1"
        else:
            row = {"margay": "1 3 5", "flag": "1 2.5 3", "launch": "1 16 24", "graph": "1 11 21"}[
                contestant.name
            ]
        return f"requests/s p50_us p99_us\n{row}"


def judge(tmp_path, machine, *names):
    bench, results = ScriptedBench("cuda", 2, 1, 1, math.inf, tmp_path), Results()
    for name in names:
        results.add(name, bench, machine)
    figures = [figure for section in results.sections.values() for figure in section if figure.verdict]
    return {figure.label: (round(figure.median, 2), figure.met) for figure in figures}, results, bench


def test_the_targets_are_judged_on_a_gpu(tmp_path):
    verdicts, results, bench = judge(tmp_path, H100, *COMPARISONS)
    assert verdicts == {
        "margay / flag ping-pong, p50": (1.2, True),
        "host-centric / margay, p50": (5.33, True),
        "graph / margay, p50": (3.67, False),
        "margay / flag ping-pong, p99": (1.67, False),
        "host-centric / margay, p99": (4.8, False),
        "graph / margay, p99": (4.2, True),
        "margay / copies": (0.75, True),
        "margay (million images/s)": (1.9, False),
        "margay, p99 (us)": (150, True),
        "margay / PyTorch": (2.11, True),
    }
    assert results.conclude(on_gpu=True) == 1
    turns = ["margay", "flag", "launch", "graph"]
    assert [name for name, _ in bench.history[:8]] == turns + turns[::-1]


def test_a_plot_shows_the_device_and_the_verdict(tmp_path):
    pytest.importorskip("matplotlib")
    judge(tmp_path, H100, "echo-bytes")[1].draw(tmp_path / "plots", H100)
    plot = (tmp_path / "plots/echo-bytes.svg").read_text()
    assert H100.name in plot
    assert "at least 0.7: met" in plot


def test_ten_million_is_asked_only_of_an_h100_or_h200_and_needs_no_pytorch(tmp_path, monkeypatch):
    monkeypatch.setattr(ScriptedBench, "torch_present", False)
    for machine in H100, H200:
        assert "margay (million images/s)" in judge(tmp_path, machine, "lenet")[0]
    verdicts, results, _ = judge(tmp_path, Machine("NVIDIA A100-SXM4-80GB", 108), "lenet")
    assert verdicts == {"margay, p99 (us)": (150, True)}
    assert results.skips == {"lenet": "PyTorch: no PyTorch"}
    assert results.conclude(on_gpu=True) == 0
