"""Writes configuration files. Keyword arguments are the file's own keys."""

import json
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path

from .wire import DPU_ADDRESS, PREFIX

Entry = dict[str, object]

DEFAULT_HOST = "gpu0"


def service(name: str, udp_port: int, framing: str, kernel: str = "echo", **keys: object) -> Entry:
    return {"name": name, "udp_port": udp_port, "framing": framing, "kernel": kernel, **keys}


def host(name: str = DEFAULT_HOST, **keys: object) -> Entry:
    """By default a CPU host on shm, which a busy machine does not make look lost."""
    defaults = {"link": "shm", "endpoint": f"{name}.sock", "backend": "cpu", "lost_after": "30s"}
    return {"name": name, **defaults, **keys}


def group(number: int, services: Sequence[Entry], host: str = DEFAULT_HOST, **ring_keys: object) -> Entry:
    """The group on that lcore and queue, with like rings for each service."""
    rings = [{"service": entry["name"], "host": host, **ring_keys} for entry in services]
    return {"lcore": number, "queue": number, "rings": rings}


def write(
    folder: Path,
    services: Sequence[Entry],
    *,
    hosts: Sequence[Entry] | None = None,
    network: Mapping[str, object] | None = None,
    name: str = "margay.yaml",
    **keys: object,
) -> Path:
    document: Entry = {
        "version": 1,
        "network": Entry(address=f"{DPU_ADDRESS}/{PREFIX}") | dict(network or {}),
        "hosts": hosts or [host()],
        "services": services,
        **keys,
    }
    path = folder / name
    path.write_text(json.dumps(document, indent=2) + "\n")  # JSON is YAML.
    return path


def write_key(folder: Path, name: str = "margay.key") -> str:
    """Makes a fresh key, and returns its `key_file` for a configuration in the same folder."""
    path = folder / name
    path.touch(mode=0o600)
    path.write_text(secrets.token_hex(32) + "\n")
    return name
