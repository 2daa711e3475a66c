"""Runs a test of the `site` fixture once on each network stack."""

import pytest

on_both_stacks = pytest.mark.parametrize("driver", ["af_packet", "linux"])
