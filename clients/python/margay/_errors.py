# The classes are named after the framing's statuses, so most have no Error suffix.
# ruff: noqa: N818


class Error(Exception):
    """The base of margay's exceptions."""


class NoReply(Error, TimeoutError):
    """Nothing came back within the client's time-out. The request may have run."""


class Refused(Error, ConnectionRefusedError):
    """The machine says that nothing listens on the port."""


class ConnectionLost(Error, ConnectionError):
    """The TCP connection ended before the reply came. The next request makes a new one."""

    may_have_run: bool = True
    """False if the request was not wholly sent, so that it is safe to make again."""


class StatusError(Error):
    """A request failed for the reason whose number in the framing is `status`."""

    status: int


class BadRequest(StatusError):
    """The framing or the kernel rejected the request."""

    status = 1


class TooLarge(StatusError):
    """The request exceeds the service's `max_request` or a message, or its reply is too long to send."""

    status = 2


class Busy(StatusError):
    """The service's queue was full. The request did not run."""

    status = 3


class NoHost(StatusError):
    """No host was connected to the service. The request did not run."""

    status = 4


class HostLost(StatusError):
    """The host was lost while it held the request, which may have run."""

    status = 5


class TimedOut(StatusError):
    """The service's own `timeout` passed. The request may have run."""

    status = 6


class KernelError(StatusError):
    """The kernel failed on the request."""

    status = 7


class DeadlinePassed(StatusError):
    """No worker could answer within the request's deadline, so it was not run."""

    status = 8


class UnknownStatus(StatusError):
    """The service gave a status that is newer than this client."""


_FAILURES = {
    kind.status: (kind, text)
    for kind, text in [
        (BadRequest, "bad request; check the body's size and layout against the kernel's"),
        (
            TooLarge,
            "too large; the request must fit max_request, "
            "and over UDP the reply must fit a datagram (with DPDK, eight frames)",
        ),
        (Busy, "busy; retry later or use a smaller window"),
        (NoHost, "no host is connected; check that margay-host is running"),
        (HostLost, "the host was lost while it held the request"),
        (TimedOut, "the request outlasted the service's timeout"),
        (KernelError, "the kernel failed on the request"),
        (DeadlinePassed, "no worker could answer within the request's deadline"),
    ]
}


def error_for(status: int, peer: str, has_options: bool) -> StatusError:
    kind, text = _FAILURES.get(status, (UnknownStatus, f"unknown status {status}; upgrade this client"))
    if kind is BadRequest and has_options:
        text += ". Also, margay-nf 0.1.0 refuses every request that has a deadline or asks for timing"
    error = kind(f"{peer}: {text}")
    error.status = status
    return error
