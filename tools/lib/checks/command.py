"""The outer frame of a command that runs margay on the rig."""

import signal
import sys
from collections.abc import Callable
from typing import NoReturn

from rig import namespace
from rig.errors import RigError


def run_command(name: str, main: Callable[[], int]) -> NoReturn:
    """Exits with `main`'s status. A failure or Ctrl-C ends in a message, not a traceback."""
    try:
        sys.exit(main())
    except RigError as error:
        sys.exit(f"{name}: {error}")
    except KeyboardInterrupt:
        print(f"\n{name}: interrupted", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)


def run_in_namespace(name: str, main: Callable[[], int]) -> NoReturn:
    """Like `run_command`, in a private network."""

    def main_inside() -> int:
        namespace.enter()
        return main()

    run_command(name, main_inside)
