"""Runs in a private network namespace, as the system tests do."""

from contextlib import ExitStack

import pytest

from commands import Mock
from system.conftest import pytest_configure  # noqa: F401


@pytest.fixture
def mock():
    """Starts servers on loopback: `mock(answer)`."""
    with ExitStack() as stack:
        yield lambda answer: stack.enter_context(Mock(answer))
