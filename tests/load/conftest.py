"""Runs in a private network namespace, as the system tests do."""

from contextlib import ExitStack

import pytest

from commands import Mock
from system.conftest import pytest_configure  # noqa: F401


@pytest.fixture
def mock():
    """Starts servers on loopback: `mock(answer)`, or `mock(answer, host, port)`."""
    with ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(Mock(*arguments))
