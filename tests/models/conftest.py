"""Runs in a private network. ONNX Runtime's Python package gives the right answers."""

import importlib.util
import os

import pytest

import zoo
from rig.errors import UnavailableError
from system.conftest import pytest_configure  # noqa: F401

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def what_is_missing():
    if not importlib.util.find_spec("onnxruntime"):
        return "ONNX's Python packages are missing; tools/test installs them"
    try:
        zoo.require_runtime()
    except UnavailableError as error:
        return str(error)
    return None


class Skipped(pytest.File):
    """In place of a module that could not be imported."""

    def collect(self):
        yield pytest.Function.from_parent(self, name="all", callobj=lambda: pytest.skip(what_is_missing()))


def pytest_pycollect_makemodule(module_path, parent):
    return Skipped.from_parent(parent, path=module_path) if what_is_missing() else None
