"""Moves the whole pytest run into a private network namespace, and finds an installed margay."""

import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from rig import namespace, programs
from rig.errors import UnavailableError


def pytest_addoption(parser):
    parser.addoption("--prefix", type=Path, help="test the margay installed there, in place of the build")


def pytest_configure(config):
    # The new pytest must inherit the real output, not this one's capture files.
    capture = config.pluginmanager.getplugin("capturemanager")
    with capture.global_and_fixture_disabled(), suppress(UnavailableError):
        namespace.enter()


@pytest.fixture(scope="session")
def prefix(request, tmp_path_factory):
    if given := request.config.getoption("--prefix"):
        return given
    root = tmp_path_factory.mktemp("root")
    build = programs.built(programs.HOST).parents[1]
    subprocess.run(
        ["meson", "install", "-C", build, "--no-rebuild", "--quiet", "--destdir", root], check=True
    )
    return next(root.rglob("bin/margay")).parents[1]


@pytest.fixture
def folder():
    namespace.enter()  # We are inside already, or this says why we cannot be.
    with namespace.scratch() as path:
        yield path
