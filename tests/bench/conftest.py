"""Moves the run into a private network namespace, and gives a plan that no busy machine fails."""

from contextlib import suppress

import pytest

from bench.plan import Cpus, Plan
from rig import namespace
from rig.errors import UnavailableError
from rig.process import PATIENCE_S


def pytest_configure(config):
    capture = config.pluginmanager.getplugin("capturemanager")
    with capture.global_and_fixture_disabled(), suppress(UnavailableError):
        namespace.enter()


@pytest.fixture
def plan():
    namespace.enter()
    with namespace.scratch() as folder:
        yield Plan(folder, Cpus.choose(), repeats=1, seconds=0.2, stall_s=PATIENCE_S)
