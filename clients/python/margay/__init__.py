"""A client for services that use margay's own framing.

with margay.Client("127.0.0.1", 7070) as client:
    reply = client.call(b"hello")
"""

from ._async_client import AsyncClient
from ._client import Client
from ._description import Description, Tensor
from ._errors import (
    BadRequest,
    Busy,
    ConnectionLost,
    DeadlinePassed,
    Error,
    HostLost,
    KernelError,
    NoHost,
    NoReply,
    Refused,
    StatusError,
    TimedOut,
    TooLarge,
    UnknownStatus,
)
from ._times import TimedReply

__all__ = [
    "AsyncClient",
    "BadRequest",
    "Busy",
    "Client",
    "ConnectionLost",
    "DeadlinePassed",
    "Description",
    "Error",
    "HostLost",
    "KernelError",
    "NoHost",
    "NoReply",
    "Refused",
    "StatusError",
    "Tensor",
    "TimedOut",
    "TimedReply",
    "TooLarge",
    "UnknownStatus",
]
