"""A plug-in's own version and features. tests/compat has plug-ins that were built with a release's header."""

from loopback import refusal, service, try_kernel
from rig import programs

UNEXPLAINED = b"kernel error: it failed, did not end the call, or asked for more than its reply room; rebuild"


def plug_in(name):
    return str(programs.built(f"tests/plugin/{name}.so"))


def test_one_with_no_second_symbol_loads_and_has_no_features():
    assert UNEXPLAINED in try_kernel(plug_in("version_1")).stderr


def test_a_feature_that_the_host_does_not_know_is_passed_over(monkeypatch):
    assert UNEXPLAINED in try_kernel(plug_in("impostor")).stderr
    monkeypatch.setenv("IMPOSTOR_FEATURE", "error_causes")
    assert b"kernel error: the kernel did not end the call" in try_kernel(plug_in("impostor")).stderr


def test_a_later_version_is_refused_before_anything_else_of_it_is_read(monkeypatch):
    monkeypatch.setenv("IMPOSTOR_IS_LATER_BY", "1")
    monkeypatch.setenv("IMPOSTOR_HAS_NO_TABLE", "1")
    said = refusal("cpu", {"mine": service(plug_in("impostor"))})
    for phrase in "service mine: ", plug_in("impostor"), "version 3", "takes up to 2", "upgrade margay-host":
        assert phrase in said
