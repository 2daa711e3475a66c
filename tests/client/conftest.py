"""The servers that the clients are tried against."""

import contextlib

import pytest

from scripted import Listener
from udp_service import Service, echo_unless_told, loopback_socket


@pytest.fixture
def service():
    with contextlib.closing(Service(echo_unless_told)) as running:
        yield running


@pytest.fixture
def deaf_port():
    """A port that stays ours but refuses every client, because it is connected to itself."""
    with loopback_socket() as holder:
        holder.connect(holder.getsockname())
        yield holder


@pytest.fixture
def server():
    with Listener().listen() as listener:
        yield listener
