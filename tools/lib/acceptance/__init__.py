"""Checks a running margay from a client machine."""
