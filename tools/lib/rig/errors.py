"""The two ways in which the rig fails."""

import shutil


class RigError(Exception):
    """A program misbehaved. The message carries its output."""


class UnavailableError(RigError):
    """This machine lacks something, so a test should skip."""


def require_tool(name: str, package: str) -> None:
    if shutil.which(name) is None:
        raise UnavailableError(f"{name} is not installed (Debian package: {package})")
