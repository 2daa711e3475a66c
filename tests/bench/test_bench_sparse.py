"""The benchmark of sparse calls gives a figure only for right replies."""

import pytest

from bench import sparse
from rig.errors import RigError


def test_its_ratio_is_of_the_two_times(plan):
    adaptive, poll, ratio = sparse.measure(plan)
    assert ratio.median == pytest.approx(adaptive.median / poll.median) and poll.median > 0


def test_a_kernel_that_is_no_echo_fails(plan, monkeypatch):
    monkeypatch.setattr(sparse, "KERNEL", "hello")
    with pytest.raises(RigError, match="a reply is wrong"):
        sparse.measure(plan)
