"""A model behind `margay serve`, loaded by `margay load`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rig import doctor, programs
from rig.ledger import Ledger
from rig.process import PATIENCE_S, Process

ADDRESS, PORT = "127.0.0.1", 7070
TARGET = f"tcp://{ADDRESS}:{PORT}"


@contextmanager
def serving(model: Path, threads: int, *options: str) -> Iterator[None]:
    command: list[str | Path] = [programs.built(doctor.CLI), "serve", model, "--backend=cpu", "--verbose"]
    with Process([*command, f"--arg=threads={threads}", *options]) as server:
        server.wait_for("Serving ")
        yield
        server.stop()
    Ledger.parse(server.log).check_balance()


def load(target: str, body: Path, *options: str) -> dict[str, Any]:
    """One run, in which every request must be answered. The generator may fall behind."""
    command: list[str | Path] = [programs.built(doctor.CLI), "load", target, "--json", "--arrivals=fixed"]
    with Process([*command, f"--file={body}", f"--timeout={PATIENCE_S}s", *options]) as generator:
        generator.wait(3 * PATIENCE_S)
    try:  # Warnings lie around the JSON.
        (result,) = json.JSONDecoder().raw_decode(generator.log, generator.log.index("{"))[0]["runs"]
    except ValueError:
        raise generator.failure("printed no figures") from None
    if result["ok"] != result["sent"] or not result["ok"]:
        raise generator.failure("did not have every request answered")
    return dict(result)
