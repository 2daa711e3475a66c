"""Runs in a private network namespace, as the system tests do."""

from contextlib import ExitStack

import pytest

from commands import Mock
from streams import TcpMock
from system.conftest import pytest_configure  # noqa: F401


@pytest.fixture
def mock():
    """Starts servers on loopback: `mock(answer)`, or `mock(answer, host, port)`."""
    with ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(Mock(*arguments))


@pytest.fixture
def tcp_mock():
    """`tcp_mock(script, ...)` starts a server on loopback, and returns its target."""
    with ExitStack() as stack:
        yield lambda *scripts: stack.enter_context(TcpMock(*scripts)).target
