"""`margay serve` and `margay load`, as the benchmarks run them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rig import doctor, programs
from rig.ledger import Ledger
from rig.process import PATIENCE_S, Process


@contextmanager
def serve(target: str | Path, *options: str, timeout_s: float = PATIENCE_S) -> Iterator[Process]:
    """Yields once it serves. Afterwards it must stop cleanly, with a ledger that balances."""
    with Process([programs.built(doctor.CLI), "serve", target, *options, "--verbose"]) as server:
        server.wait_for("Serving ", timeout_s=timeout_s)
        yield server
        server.stop()
    Ledger.parse(server.log).check_balance()


def load(target: str, *options: str, timeout_s: float) -> tuple[dict[str, Any], Process]:
    """The figures of one run with fixed arrivals, and the generator, whose log explains them."""
    with Process(
        [programs.built(doctor.CLI), "load", target, "--json", "--arrivals=fixed", *options]
    ) as generator:
        generator.wait(timeout_s)
    try:  # Warnings lie around the JSON.
        (result,) = json.JSONDecoder().raw_decode(generator.log, generator.log.index("{"))[0]["runs"]
    except ValueError:
        raise generator.failure("printed no figures") from None
    return dict(result), generator
