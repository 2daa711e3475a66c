"""Moves the run into a private network namespace, and gives a plan that no busy machine fails."""

import pytest

from bench.plan import Cpus, Plan
from rig import namespace
from rig.process import PATIENCE_S
from system.conftest import pytest_configure  # noqa: F401


@pytest.fixture
def plan():
    namespace.enter()
    with namespace.scratch() as folder:
        yield Plan(folder, Cpus.choose(), repeats=1, seconds=0.2, stall_s=PATIENCE_S)
