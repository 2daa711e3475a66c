"""Runs the chosen benchmarks, each whatever became of the others. tools/bench/run starts this."""

import argparse
import importlib
import time
import traceback
from types import ModuleType

from checks.command import run_in_namespace
from rig import namespace
from rig.errors import RigError

from . import plots
from .figures import Figure, report, write_json
from .options import BENCHMARKS, parse
from .plan import Cpus, Plan


def module_of(name: str) -> ModuleType:
    return importlib.import_module(f"bench.{name.replace('-', '_')}")


def measure(name: str, options: argparse.Namespace) -> list[Figure]:
    usual = BENCHMARKS[name]
    with namespace.scratch() as folder:
        repeats, seconds = options.repeats or usual.repeats, options.seconds or usual.seconds
        plan = Plan(folder, Cpus.choose(), repeats, seconds, options.stall_after, options.baseline)
        return list(module_of(name).measure(plan))


def run(options: argparse.Namespace) -> int:
    sections: dict[str, list[Figure]] = {}
    failures: dict[str, str] = {}
    results = options.output / "results.json"
    try:
        write_json(results, sections, failures)
    except OSError as error:
        raise RigError(f"cannot write {results}: {error.strerror}; choose another --output") from None

    for name in options.names:
        print(f"\n== {name}: {BENCHMARKS[name].title}")
        plot = options.output / f"{name}.svg"
        plot.unlink(missing_ok=True)  # An earlier run's must not pass for this one's.
        began = time.monotonic()
        try:
            sections[name] = measure(name, options)
        except Exception as error:
            failures[name] = str(error) if isinstance(error, RigError) else traceback.format_exc()
            print(f"  FAILED: {failures[name]}")
        else:
            report(sections[name])
            plots.draw(plot, BENCHMARKS[name].title, sections[name])
        write_json(results, sections, failures)
        print(f"  ({time.monotonic() - began:.0f} s)")

    troubles = [
        f"FAILED {name}: {why.splitlines()[0].removesuffix(' Its output:')}" for name, why in failures.items()
    ]
    troubles += [
        f"MISSED {name}: {each.label}" for name in sections for each in sections[name] if not each.met
    ]
    print(f"\nThe figures and plots are in {options.output.absolute()}.")
    print("\n".join(troubles) or "Every target is met.")
    return 1 if troubles else 0


if __name__ == "__main__":
    run_in_namespace("tools/bench/run", lambda: run(parse()))
