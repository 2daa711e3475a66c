"""Reads the command line, runs the trials in turn, and writes the report."""

import argparse
import secrets
import shlex
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import yaml

from .config import Entry, read_config
from .machine import Machine, TrialError
from .report import Report, may_overwrite, say
from .site import FIRST_PORT, KEY_FILE, Site
from .trials import TRIALS, NotHereError

# None of these prints a serial number, a host name or the environment.
FACTS = [
    "uname -srm",
    "grep PRETTY_NAME /etc/os-release",
    "getconf PAGESIZE",
    "margay --version",
    "rdma link",
    "grep -H . /sys/class/infiniband/*/fw_ver /sys/class/infiniband/*/board_id",
    "lspci -d 15b3:; lspci -d 10de:",
]


def parse_arguments() -> tuple[argparse.Namespace, Entry, Entry]:
    """Also returns the config, and its host that is to be tried."""
    parser = argparse.ArgumentParser(
        prog="tools/hardware-check",
        description="Run this on a client, while margay is installed but stopped on the DPU and the server. "
        f"It starts margay there with echo services on ports {FIRST_PORT} and {FIRST_PORT + 1}, tries each "
        "hardware path in turn, and writes a report that holds no key. It exits 1 if a trial fails.",
    )
    parser.add_argument("config", type=Path, help="gives the network, the host and the groups' lcores")
    for name, example in ("dpu", "ubuntu@dpu sudo"), ("server", "root@server"):
        parser.add_argument(
            f"--{name}",
            metavar="COMMAND",
            type=shlex.split,
            default="sh -c",
            help=f"runs a command line there as root, such as 'ssh {example}'; by default, this machine",
        )
    parser.add_argument(
        "--eal", metavar="ARGUMENTS", type=shlex.split, help="for DPDK, as --eal='-l 2-3 ...'"
    )
    parser.add_argument("--host", metavar="NAME", help="which of the config's hosts; by default the first")
    parser.add_argument(
        "--only", metavar="TRIAL", nargs="+", choices=TRIALS, default=TRIALS, help=f"of {', '.join(TRIALS)}"
    )
    parser.add_argument("--requests", type=int, default=20_000, help="in a run (default: %(default)s)")
    parser.add_argument("--rate", type=int, default=10_000, help="each second (default: %(default)s)")
    parser.add_argument("--timeout", type=int, default=5, help="seconds, for a reply (default: %(default)s)")
    parser.add_argument("--report", type=Path, default="margay-report.md", help="default: %(default)s")
    arguments = parser.parse_args()
    if arguments.requests < 100 or min(arguments.rate, arguments.timeout) < 1:
        parser.error("--requests must be at least 100, and --rate and --timeout at least 1")
    if not arguments.dpu or not arguments.server:
        parser.error("--dpu and --server need a command")

    # Its messages are margay's own, and what passes has the shape that is relied on here.
    try:
        Machine("client", ["sh", "-c"], Report()).expect(
            "margay", "check", "--file-only", str(arguments.config)
        )
        config = read_config(arguments.config)
    except (TrialError, OSError, yaml.YAMLError) as error:
        parser.error(str(error))
    hosts = [host for host in config["hosts"] if arguments.host in (None, host["name"])]
    if not hosts:
        parser.error(f"the config has no host {arguments.host!r}")
    if config["network"].get("stack") != "linux" and not arguments.eal:
        parser.error("the dpdk stack needs --eal, with the arguments that margay-nf has before its `--`")
    try:
        if not may_overwrite(arguments.report):
            parser.error(f"{arguments.report} is not an earlier report; give --report another file")
        arguments.report.write_text("")
    except OSError as error:
        parser.error(str(error))
    return arguments, config, hosts[0]


@contextmanager
def judged(name: str, report: Report) -> Iterator[None]:
    """Whatever goes wrong in it becomes a verdict, so that no report passes for want of one."""
    try:
        yield
    except NotHereError as reason:
        report.judge("skip", name, str(reason))
    except TrialError as error:
        report.judge("FAIL", name, str(error))
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{Path(place.filename).name}:{place.lineno}"
        report.judge("FAIL", name, f"the check did not expect what it got: {error!r} at {where}")


def run_trials(arguments: argparse.Namespace, config: Entry, host: Entry, report: Report) -> None:
    dpu, server = Machine("DPU", arguments.dpu, report), Machine("server", arguments.server, report)
    report.begin("The machines")
    with ExitStack() as stack:
        folders = {machine: stack.enter_context(machine.folder()) for machine in (dpu, server)}
        key = secrets.token_hex(32)
        for machine, folder in folders.items():
            machine.write(f"{folder}/{KEY_FILE}", key)
            for fact in FACTS:
                machine.run("sh", "-c", fact)
        server.run("margay-host", "probe")
        places = [
            {name: group[name] for name in ("lcore", "queue") if name in group}
            for group in config.get("groups", [])
        ]
        site = Site(
            client=Machine("client", ["sh", "-c"], report),
            dpu=dpu,
            server=server,
            folders=folders,
            report=report,
            network=config["network"],
            host=host,
            places=places,
            idle=config.get("idle", "adaptive"),
            eal=arguments.eal or [],
            requests=arguments.requests,
            rate=arguments.rate,
            timeout_s=arguments.timeout,
        )
        for name in arguments.only:
            report.begin(name)
            with judged(name, report):
                report.judge("pass", name, TRIALS[name](site))


def interrupt_on(*signals: signal.Signals) -> None:
    """Only the first counts: a closing terminal may send two, and the second would cut the clean-up short."""

    def interrupt(*_: object) -> None:
        for each in heeded:
            signal.signal(each, lambda *_: None)
        raise KeyboardInterrupt

    heeded = [each for each in signals if signal.getsignal(each) != signal.SIG_IGN]  # As under nohup.
    for each in heeded:
        signal.signal(each, interrupt)


def main() -> int:
    arguments, config, host = parse_arguments()
    report = Report()
    interrupt_on(signal.SIGTERM, signal.SIGHUP)
    try:
        with judged("set-up", report):
            run_trials(arguments, config, host, report)
    except KeyboardInterrupt:
        report.judge("FAIL", "the check", "it was interrupted")
    finally:
        arguments.report.write_text(report.text())
    say(f"{report.tally}. The report is {arguments.report}")
    return 1 if report.counts["FAIL"] else 0


if __name__ == "__main__":
    sys.exit(main())
