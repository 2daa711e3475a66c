"""Chooses the channel for a client's `transport`."""

from __future__ import annotations

from typing import Literal

from ._channel import Channel
from ._tcp import TcpChannel
from ._udp import UdpChannel

Transport = Literal["udp", "tcp"]


def open_channel(host: str, port: int, transport: Transport, *, paced: bool) -> Channel:
    if transport == "udp":
        return UdpChannel(host, port, paced=paced)
    if transport == "tcp":
        return TcpChannel(host, port)
    raise ValueError(f"transport must be 'udp' or 'tcp', not {transport!r}")
