"""The tests beside this one can fail: each fault that is planted in a copy of the device code fails one.

Every barrier is removed in its turn, so a new barrier needs a test that misses it.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import test_header
import test_kernels
from on_fibers import H100_SHARED_BYTES, DeviceError
from rig import programs
from rig.process import PATIENCE_S

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]
SOURCES = {
    "accumulate": "kernels/examples/accumulate.cpp",
    "face_verify": "kernels/face_verify/face_verify.cpp",
    "histogram": "kernels/examples/histogram.cpp",
    "plan": "kernels/plan/plan_kernel.cpp",
    "window_sums": "tests/gpu/plugins/window_sums.cpp",
    "echo": "kernels/echo/echo.cpp",
    "lenet": "kernels/lenet/lenet.cpp",
    "matrix_mul": "kernels/matrix_mul/matrix_mul.cpp",
    "probe": "tests/gpu/plugins/probe.cpp",
}
OWN_TESTS = {
    "accumulate": test_kernels.test_accumulate_answers_each_call_with_its_sensors_sums_so_far,
    "histogram": test_kernels.test_histogram_reports_samples_losses_and_live_sensors_at_each_tick,
    "patterns": test_kernels.test_face_verify_asks_for_its_label_and_agrees_with_numpy,
    "plan": test_kernels.test_plan_gives_what_its_cpu_code_does_in_one_tile_and_in_several,
}
SEEDS = range(8)
BARRIER = re.compile(r"(?<=  )(?:[\w.()]+\.sync|__syncthreads|__syncwarp)\(\);")
# Barriers that the GPU's code can do without, by file and place in it.
SPARE = {
    # `reply` happens to sync as well, which the examples do not teach anyone to rely on.
    "accumulate.cpp: barrier 1",
    "histogram.cpp: barrier 1",
    "entry.hpp: barrier 1",  # Only thread 0 reads the state before the loop's own first barrier.
    "lenet.cpp: barrier 1",  # It is in the CPU's branch.
    "lookout.hpp: barrier 2",  # It only orders memory, of which fibers show nothing.
    "worker_loop.hpp: barrier 3",  # It ends a turn with nothing to do, which a GPU's leader waits out.
}
# In each, ON is true while the fault is planted.
MISTAKES = {
    "entry.hpp: shared memory is not cleared": (
        "state.published = nullptr;",
        "if (!ON) state.published = nullptr;",
    ),
    "entry.hpp: every block is the first": ("specs[blockIdx.x]", "specs[ON ? 0 : blockIdx.x]"),
    "worker_loop.hpp: a descriptor is not read": ("(wanted - held) /", "(wanted - held - 16 * ON) /"),
    "lookout.hpp: the slot is not read again after `published`": (
        "if (slots.take(again))",
        "if (!ON && slots.take(again))",
    ),
    "slots.hpp: only the first and last pairs are checked": (
        "landed &= ring",
        "landed &= (ON && threadIdx.x != 0 && i * kWarp + threadIdx.x + 1 != words) || ring",
    ),
    "slots.hpp: the tail is not cleared": (
        "(words > state_.reply_words ?",
        "(ON || words > state_.reply_words ?",
    ),
    "worker_loop.hpp: a lane skips a barrier": (
        "void finish_batch() {",
        "void finish_batch() { if (ON && team_.lane() == 77) return;",
    ),
    "team.hpp: a load is misaligned": (
        "addresses % sizeof(detail::Chunk) == 0",
        "addresses % (ON ? 4 : 16) == 0",
    ),
    "team.hpp: a chunk is not copied": ("at < count) to[at]", "at + ON < count) to[at]"),
    "team.hpp: a tail's word is not copied": ("if (has_word) ", "if (has_word && !(ON && lane_ == 2)) "),
    "lenet_gpu.cuh: a shuffle is left out": ("distance > 0;", "distance > ON;"),
    "lenet_gpu.cuh: the inputs' low halves are left out": (
        "multiply_add(step, factors.high[band], inputs.low);",
        "if (!ON) multiply_add(step, factors.high[band], inputs.low);",
    ),
}


def planted(fault):
    return f'(std::getenv("MARGAY_PLANTED") == std::string_view{{"{fault}"}})'


def with_faults(path):
    """A file's text with a switch for each of its faults, and their names."""
    text, faults = path.read_text(), []

    def removable(barrier):
        faults.append(f"{path.name}: barrier {len(faults) + 1}")
        return f"{{ if ({planted(faults[-1])}) fibers::pause(); else {barrier[0]} }}"

    text = BARRIER.sub(removable, text)
    for fault, (right, wrong) in MISTAKES.items():
        if fault.startswith(f"{path.name}:"):
            assert text.count(right) == 1, fault
            text = text.replace(right, wrong.replace("ON", planted(fault)))
            faults.append(fault)
    return text, faults


CHANGED = {
    path: with_faults(path)
    for path in sorted(CHECKOUT.glob("kernels/**/*"))
    if path.suffix in (".cpp", ".cuh", ".hpp")
}
FAULTS = [fault for _, faults in CHANGED.values() for fault in faults if fault not in SPARE]


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """A build folder whose kernels have every fault, each switched off."""
    root = tmp_path_factory.mktemp("planted")
    for path, (text, _) in CHANGED.items():
        copy = root / path.relative_to(CHECKOUT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(text)
    shutil.copytree(CHECKOUT / "tests/gpu/plugins", root / "tests/gpu/plugins")
    folder = root / "tests/device"
    folder.mkdir()
    for program in "on-fibers", "device-test":
        (folder / program).symlink_to(programs.built(f"tests/device/{program}"))
    if (runner := programs.built(programs.HOST).with_name("margay-model-runner")).exists():
        (root / "host_gpu").mkdir()
        (root / "host_gpu" / runner.name).symlink_to(runner)
    shim = HERE / "fibers/cuda_shim"
    for name, source in SOURCES.items():
        subprocess.run(
            [
                *("g++", "-std=c++20", "-shared", "-fPIC", "-fvisibility=hidden", "-fno-extern-tls-init"),
                *("-fsanitize=alignment", "-fno-sanitize-recover=all", "-include", shim / "cuda_runtime.h"),
                *(f"-I{path}" for path in (shim, root / "kernels/include", CHECKOUT / "shared")),
                *(root / source, "-o", folder / f"{name}.so"),
                *([programs.built("kernels/lenet_model.o")] if name == "lenet" else []),
            ],
            check=True,
        )
    return root


def run_worker_loop_tests(seed):
    command = [
        programs.built("tests/device/device-test"),
        "--gtest_fail_fast",
        f"--gtest_filter=Seeds/*/{seed}",
    ]
    environment = os.environ | {"MARGAY_ECHO": str(programs.built("tests/device/echo.so"))}
    assert subprocess.run(command, env=environment, capture_output=True, timeout=PATIENCE_S).returncode == 0


def run_tests_of(file, folder, seeds):
    for seed in seeds:
        if file.startswith("lenet"):
            test_kernels.test_lenet_agrees_with_numpy(seed, H100_SHARED_BYTES, folder)
        elif file.startswith("matrix_mul"):
            test_kernels.test_matrix_mul_agrees_with_numpy_at_every_size_of_tile(seed, folder)
        elif test := next((OWN_TESTS[start] for start in OWN_TESTS if file.startswith(start)), None):
            test(seed)
        else:
            run_worker_loop_tests(seed)
            test_kernels.test_window_sums_sums_each_sensors_frames_in_order(seed)
            for team in test_header.TEAMS:
                test_header.test_each_call_has_its_own_ending_whatever_lay_in_its_room(team, seed)
                test_header.test_a_team_copies_from_any_alignment_and_no_further_than_the_shorter_view(team)
                test_header.test_a_team_copies_a_tail_of_every_length_and_nothing_after_it(team)


@pytest.fixture
def plant(build, monkeypatch):
    monkeypatch.setenv("MARGAY_BUILD_DIR", str(build))
    return lambda fault: monkeypatch.setenv("MARGAY_PLANTED", fault)


@pytest.mark.parametrize("file", ["lenet", "matrix_mul", *OWN_TESTS, "any other"])
def test_the_copy_passes_with_no_fault_planted(file, plant, tmp_path):
    plant("none")
    run_tests_of(file, tmp_path, SEEDS[:1])


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_found(fault, plant, tmp_path):
    plant(fault)
    with pytest.raises((AssertionError, DeviceError)):
        run_tests_of(fault, tmp_path, SEEDS)
