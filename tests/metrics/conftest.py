"""Runs in a private network namespace, as the system tests do."""

from system.conftest import pytest_configure  # noqa: F401
