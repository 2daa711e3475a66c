"""Starts margay for a demo."""

from collections.abc import Iterator
from contextlib import contextmanager

from rig import config, namespace, programs, wire


@contextmanager
def serve(client: str, service: config.Entry, workers: int = 1) -> Iterator[programs.Dpu]:
    """Runs one service, on the GPU if there is one, and tells the user what is where."""
    print("\n== Starting margay in a private network namespace")
    path = "<-UDP-> margay-nf (DPDK on a veth) <-rings in shared memory-> margay-host"
    print(f"  {client} {path} ({service['kernel']})")
    with namespace.scratch() as folder, wire.veth() as link:
        groups = [config.group(0, [service], count=workers)]
        file = config.write(folder, [service], hosts=[config.host(backend="auto")], groups=groups)
        with programs.host(file) as host, programs.nf(file, link) as nf:
            nf.wait_for_host()
            print(*(f"  {line}" for line in host.log.splitlines()), sep="\n")
            yield nf
