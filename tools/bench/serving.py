"""Runs margay as the benchmarks do, pinned and with metrics on, and checks its ledger."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from rig import config, programs
from rig.ledger import Ledger
from rig.process import Process
from rig.wire import DPU_MAC, Wire

from .plan import Plan, children_on

FIRST_PORT = 11111


@dataclass(frozen=True)
class Setup:
    """One group and one CPU host, with like services on consecutive ports."""

    services: int = 1
    workers: int = 1
    """Of each service."""
    framing: str = "raw"
    nf_idle: str = "poll"
    host_idle: str = "poll"
    service_keys: Mapping[str, object] = field(default_factory=dict)
    host_keys: Mapping[str, object] = field(default_factory=dict)
    launcher: Sequence[str] = ()
    """A command that runs margay-nf, such as a profiler."""
    linux_address: str | None = None
    """Serve there with the linux stack, in place of DPDK."""
    tcp: bool = False
    """Listen on TCP ports, in place of UDP ones."""

    def write(self, plan: Plan, name: str, idle: str) -> Path:
        # With this timeout, margay itself counts any request that meets a stall.
        keys: config.Entry = {"timeout": f"{round(plan.stall_s * 1000)}ms", **self.service_keys}
        services = [
            config.service(f"echo{number}", FIRST_PORT + number, self.framing) | keys
            for number in range(self.services)
        ]
        if self.tcp:
            for service in services:
                service["tcp_port"] = service.pop("udp_port")
        linux = {"stack": "linux", "address": self.linux_address}
        # On Linux the lcore is a CPU. EAL is told to put its lcore 0 on that one.
        lcore = {"lcore": plan.cpus.lcore} if self.linux_address else {}
        return config.write(
            plan.folder,
            services,
            name=name,
            hosts=[config.host(threads=1) | dict(self.host_keys)],
            groups=[config.group(0, services, count=self.workers) | lcore],
            network=linux if self.linux_address else {"mac": DPU_MAC},
            idle=idle,
            metrics="127.0.0.1:9464",
        )


@dataclass(frozen=True)
class Margay:
    nf: programs.Dpu
    host: Process

    def ledger(self, may_drop: Collection[str] = ()) -> Ledger:
        """After the run: it must balance, with replies from every service and no other drops than these."""
        ledger = self.nf.ledger()
        dropped = {reason for reason, count in ledger.by("dropped_total", "reason").items() if count}
        if "timed_out" in dropped.difference(may_drop):
            raise self.nf.failure("stalled: requests timed out")
        if faults := dropped.difference(may_drop):
            raise self.nf.failure(f"dropped requests as {', '.join(sorted(faults))}")
        if not all(ledger.by("replies_total", "service").values()):
            raise self.nf.failure("stalled: a service sent no reply")
        if ledger.total("in_flight") or ledger.total("other_frames_total") > ledger.total(
            "other_frames_total", kind="arp"
        ):
            raise self.nf.failure("left requests in flight, or refused frames")
        return ledger

    def expect_replies(self, replies: int) -> None:
        """After a run in which the clients counted their requests, and each was due an answer."""
        if self.ledger().total("replies_total") != replies:
            raise self.nf.failure(f"did not count the {replies} replies that its clients did")

    def serving_seconds(self) -> float:
        if not (found := re.search(r"\bmargay_serving_seconds (\S+)", self.nf.log)):
            raise self.nf.failure("logged no serving time")
        return float(found[1])


@contextmanager
def host(plan: Plan, setup: Setup) -> Iterator[Process]:
    """All its threads run on `plan.cpus.other`."""
    with ExitStack() as stack:
        with children_on(plan.cpus.other):
            program = stack.enter_context(programs.host(setup.write(plan, "host.yaml", setup.host_idle)))
        yield program


@contextmanager
def nf(plan: Plan, setup: Setup, wire: Wire) -> Iterator[programs.Dpu]:
    """The lcore runs on `plan.cpus.lcore`, and the control threads on `plan.cpus.other`."""
    eal = programs.eal_arguments(wire.vdev, f"0@{plan.cpus.lcore}") if wire.vdev else []
    command: list[str | Path] = [*wire.far_side, *setup.launcher, programs.built(programs.NF), *eal]
    command += ["--", "--config", setup.write(plan, "nf.yaml", setup.nf_idle)]
    with children_on(plan.cpus.other, *([] if eal else [plan.cpus.lcore])):
        program = programs.Dpu(command, {"RUNTIME_DIRECTORY": str(plan.folder)})
    program.name = Path(programs.NF).name  # Not the launcher's.
    with program:
        program.wait_for_host()
        program.wait_for("is ready")
        wire.attach()
        yield program
        program.stop()


@contextmanager
def margay(plan: Plan, setup: Setup, wire: Wire) -> Iterator[Margay]:
    with host(plan, setup) as its_host, nf(plan, setup, wire) as its_nf:
        yield Margay(its_nf, its_host)
