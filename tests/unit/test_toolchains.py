"""What the build asks of compilers and libraries other than this machine's."""

import re
import shutil
from pathlib import Path

import pytest

from rig.process import run

CHECKOUT = Path(__file__).resolve().parents[2]

# Each has been compiled against Highway 0.16. Do the same before you add one.
HIGHWAY_0_16 = """
    Abs BitCast ConcatEven ConcatOdd ConvertTo CopySign Eq Exp Expm1 GetLane IfThenElse Lanes LoadU Log1p
    Mask Max MaxLanes Min MulAdd Neg RebindToSigned Set Sqrt Store StoreU SumOfLanes Tanh Vec Zero
"""


def test_the_kernels_use_only_what_the_highway_of_ubuntu_22_04_has():
    sources = [path.read_text() for path in (CHECKOUT / "kernels").rglob("*.[ch]pp")]
    # What is for later releases alone has another way after its #else.
    text = re.sub(r"#if HWY_MAJOR >= 1\n.*?#else", "", "".join(sources), flags=re.DOTALL)
    assert set(re.findall(r"\bhn::(\w+)", text)) == set(HIGHWAY_0_16.split())


@pytest.mark.parametrize(
    ("known", "options", "codes"),
    [
        ("sm_75 sm_80 sm_90", [], "sm_75 sm_80 sm_90 compute_90"),
        ("sm_75 sm_80 sm_90 sm_100 sm_110 sm_120", [], "sm_75 sm_80 sm_90 compute_90 sm_100 sm_120"),
        ("sm_80 sm_90 sm_100", ["-Dgpu_archs=80,100"], "sm_80 sm_100 compute_100"),
    ],
)
def test_kernels_are_built_for_blackwell_where_nvcc_knows_it(tmp_path, known, options, codes):
    shutil.copytree(CHECKOUT / "kernels/gpu_targets", tmp_path / "gpu_targets")
    shutil.copy(CHECKOUT / "meson_options.txt", tmp_path)
    (tmp_path / "nvcc").write_text(f"#!/bin/sh\nprintf '%s\\n' {known}\n")
    (tmp_path / "nvcc").chmod(0o755)
    (tmp_path / "meson.build").write_text(
        "project('p')\nnvcc = find_program('./nvcc')\nsubdir('gpu_targets')\nmessage(gpu_target_flags)\n"
    )
    log = run("meson", "setup", "--backend=ninja", tmp_path / "build", tmp_path, *options)
    assert re.findall(r",code=(\w+)", log) == codes.split()
