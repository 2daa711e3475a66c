"""Runs each test against each release that tools/lib/checks/releases.py lists, in a private network."""

import pytest

from checks.releases import RELEASES
from system.conftest import pytest_configure  # noqa: F401


@pytest.fixture(scope="session", params=RELEASES, ids=lambda release: release.version)
def release(request):
    request.param.provide()
    return request.param
