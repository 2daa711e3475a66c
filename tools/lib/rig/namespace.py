"""A private network, and scratch space that vanishes with it."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import RigError, UnavailableError, require_tool
from .process import run

# Names the namespace that we came from. Being in any other one means that we are inside.
OUTER_VARIABLE = "MARGAY_OUTER_NETWORK"
# Covered with a private tmpfs. Unlike /tmp and /dev/shm, it never holds a checkout or a build.
_SCRATCH_ROOT = Path("/run/lock")


def _current() -> str:
    return os.readlink("/proc/self/ns/net")


def is_private() -> bool:
    return os.environ.get(OUTER_VARIABLE, _current()) != _current()


def enter() -> None:
    """Starts this program afresh in namespaces of its own, and returns only once it is in them.

    Interfaces and scratch files go when the last process does, however that ends.
    """
    if is_private():
        return
    require_tool("unshare", "util-linux")
    require_tool("ip", "iproute2")
    set_up = f'mount -t tmpfs rig {_SCRATCH_ROOT} && ip link set lo up && exec "$@"'
    refusal = None
    # Root in a container may lack CAP_SYS_ADMIN, and still be allowed a user namespace.
    for flags in ("-nm", "-Urnm"):
        unshare = ["unshare", flags, "sh", "-c", set_up, "sh"]
        try:
            run(*unshare, "true")
        except RigError as error:
            refusal = error
            continue
        os.environ[OUTER_VARIABLE] = _current()
        os.environ["PATH"] += ":/usr/sbin:/sbin"  # Where Debian keeps ethtool.
        sys.stdout.flush()
        os.execvp("unshare", [*unshare, sys.executable, *sys.orig_argv[1:]])
    raise UnavailableError(f"cannot make a network namespace; run as root or allow user ones: {refusal}")


@contextmanager
def scratch() -> Iterator[Path]:
    """An empty folder whose path is short enough to hold a Unix socket."""
    with tempfile.TemporaryDirectory(prefix="margay-", dir=_SCRATCH_ROOT if is_private() else None) as name:
        yield Path(name)
