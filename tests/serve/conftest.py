"""Runs in a private network, where the default port is free, and as a user with no privilege."""

import shutil
from contextlib import ExitStack

import pytest

from rig import doctor, namespace, programs
from system.conftest import pytest_configure  # noqa: F401
from user import User


@pytest.fixture(scope="session")
def installed():
    """The programs and some plug-ins, where any user can reach them, as the build may not be."""
    namespace.enter()  # We are inside already, or this says why we cannot be.
    with namespace.scratch() as folder:
        folder.chmod(0o755)
        plug_ins = (f"tests/gpu/{name}.so" for name in ("probe", "scale", "settings"))
        for file in doctor.CLI, programs.NF, programs.HOST, *plug_ins:
            shutil.copy(programs.built(file), folder)
        yield folder


@pytest.fixture
def user(installed):
    with namespace.scratch() as home, ExitStack() as stack:
        yield User(stack, installed, home)
