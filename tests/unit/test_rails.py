"""An express slot is safe however it is torn, and the simulation that shows it catches each weaker check."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).resolve().parent
RING = HERE.parents[1] / "shared/ring"

WRONG, STUCK = "had not been sent", "never taken"
# In each, ON is true while the weakening is planted.
NOT_CLEARED = ("index < last_words;", "index < last_words && !ON;")
ZEROS_NOT_CHECKED = ("(cell.word | cell.twin) == 0", "(ON || (cell.word | cell.twin) == 0)")
ONLY_THE_LAST = ("if (!has_landed(", "if ((!ON || index == 0 || index + 1 == words) && !has_landed(")
ONLY_THE_LOW_BYTE = ("number * 0x0101'0101'0101'0101U", "number * (ON ? 1 : 0x0101'0101'0101'0101U)")
TAG_REACHES_ZERO = ("number % 255 + 1", "number % 255 + 1 - (ON && number == 255)")
EDITS = [NOT_CLEARED, ZEROS_NOT_CHECKED, ONLY_THE_LAST, ONLY_THE_LOW_BYTE, TAG_REACHES_ZERO]
WEAKENINGS = {
    "only the first and last pairs are checked": ([ONLY_THE_LAST], WRONG),
    "only the tag's low byte changes": ([ONLY_THE_LOW_BYTE], WRONG),
    "the tail is neither cleared nor checked": ([NOT_CLEARED, ZEROS_NOT_CHECKED], WRONG),
    "the tail is cleared but not checked": ([ZEROS_NOT_CHECKED], WRONG),
    "the tail is checked but not cleared": ([NOT_CLEARED], STUCK),
    "a tag may be zero": ([TAG_REACHES_ZERO], WRONG),
}


@pytest.fixture(scope="module")
def simulate(tmp_path_factory):
    """Runs the simulation on a copy of the shipped header, with those edits switched on."""
    folder = tmp_path_factory.mktemp("rails")
    shutil.copytree(RING, folder / "ring")
    text = (RING / "rails.hpp").read_text().replace("constexpr Tag next", "Tag next")
    for number, (right, wrong) in enumerate(EDITS):
        assert text.count(right) == 1, right
        text = text.replace(right, wrong.replace("ON", f"(kPlanted >> {number} & 1)"))
    switch = '#include <cstdlib>\ninline const int kPlanted = std::atoi(std::getenv("PLANTED"));\n'
    (folder / "ring/rails.hpp").write_text(switch + text.replace("MARGAY_FN constexpr", "inline"))
    program = folder / "torn-slot"
    subprocess.run(
        ["g++", "-std=c++20", "-O1", f"-I{folder}", HERE / "torn_slot.cpp", "-o", program], check=True
    )

    def run(edits):
        planted = {"PLANTED": str(sum(1 << EDITS.index(edit) for edit in edits))}
        return subprocess.run([program], env=os.environ | planted, capture_output=True, text=True)

    return run


def test_every_message_is_taken_whole(simulate):
    result = simulate([])
    assert (result.returncode, result.stdout) == (0, "")


@pytest.mark.parametrize("name", WEAKENINGS)
def test_a_weaker_check_is_caught(simulate, name):
    edits, fault = WEAKENINGS[name]
    result = simulate(edits)
    assert result.returncode == 1 and fault in result.stdout


def test_no_mix_of_an_old_byte_and_a_new_one_passes_with_a_wrong_value():
    old, new = np.meshgrid(*2 * [np.arange(256, dtype=np.uint8)])
    for tag in range(1, 256):
        # A cell holds the last message's pair, or zeros.
        for old_word, old_twin in (old, old ^ np.uint8((tag - 2) % 255 + 1)), (0 * old, 0 * old):
            for word in old_word, new:
                for twin in old_twin, new ^ np.uint8(tag):
                    assert np.all((word ^ twin != tag) | (word == new))
