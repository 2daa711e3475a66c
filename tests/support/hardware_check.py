"""Runs tools/hardware-check on the build's programs."""

import os
import re
import shlex
from pathlib import Path

from rig import doctor, programs
from rig.process import Process

COMMAND = Path(__file__).resolve().parents[2] / "tools/hardware-check"


def start(config, eal, *options):
    """Its report and its temporary folders go beside the config."""
    folders = [str(programs.built(program).parent) for program in (programs.NF, programs.HOST, doctor.CLI)]
    here = str(config.parent)
    env = {"PATH": ":".join([*folders, os.environ["PATH"]]), "TMPDIR": here, "RUNTIME_DIRECTORY": here}
    report = f"--report={config.with_name('report.md')}"
    return Process([COMMAND, config, f"--eal={shlex.join(eal)}", report, *options], env)


def results(text):
    return {name: result for result, name in re.findall(r"^(pass|FAIL|skip)  (.*?):", text, re.MULTILINE)}
