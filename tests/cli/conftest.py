import pytest

from machine import Machine


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "driver"), prepend=":")
    return Machine(tmp_path)
