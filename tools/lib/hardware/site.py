"""The user's machines, and configs for them that hold only the check's own services and key."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from .config import Entry
from .machine import PATIENCE_S, Machine, Program, TrialError
from .report import Report

FIRST_PORT = 11111
KEY_FILE = "check.key"
LOOPBACK: Entry = {"stack": "linux", "address": "127.0.0.1"}
FLOWS = 64
# A failed attempt may take the 10 s of each step of a link's set-up.
_CONNECT_PATIENCE_S = 40


def service(number: int = 0, **keys: Any) -> Entry:
    fixed = {"name": f"echo{number}", "udp_port": FIRST_PORT + number, "kernel": "echo", "framing": "margay"}
    return fixed | {"timeout": "60s"} | keys


@dataclass(frozen=True)
class Serving:
    host: Program
    nf: Program

    def stop(self) -> None:
        self.nf.stop()
        self.host.stop()

    def counts(self, metric: str) -> list[int]:
        """Each sample of a counter, once it has stopped."""
        return [
            int(count) for count in re.findall(rf"margay_{metric}{{.*}} (\d+)$", self.nf.log, re.MULTILINE)
        ]


@dataclass
class Site:
    client: Machine
    dpu: Machine
    server: Machine
    folders: dict[Machine, str]
    report: Report
    network: Entry
    host: Entry
    places: list[Entry]
    """The `lcore` and `queue` of each of the user's groups."""
    idle: str
    eal: list[str]
    requests: int
    rate: int
    timeout_s: int
    gpudirect_failed: bool = False

    @property
    def addresses(self) -> list[str]:
        listed = self.network["address"]
        return [each.partition("/")[0] for each in (listed if isinstance(listed, list) else [listed])]

    def config(self, *services: Entry, network: Entry | None = None, **rdma: Any) -> Entry:
        """On the user's port, unless there is another `network`. Every group serves every service."""
        host: Entry = {**self.host, "key_file": KEY_FILE}
        if host["link"] == "shm":
            host["endpoint"] = f"{self.folders[self.server]}/host.sock"
        else:
            fallback = {"rings_in": "pinned"} if self.gpudirect_failed else {}
            host["rdma"] = host.get("rdma", {}) | fallback | rdma
        rings = [{"service": each["name"], "host": host["name"], "count": 2} for each in services]
        config = {
            "version": 1,
            "idle": self.idle,
            "network": network or self.network,
            "hosts": [host],
            "services": services,
        }
        if self.places and not network:
            config["groups"] = [place | {"rings": rings} for place in self.places]
        return config

    def file(self, machine: Machine) -> str:
        return f"{self.folders[machine]}/margay.yaml"

    def configure(self, config: Entry) -> None:
        text = json.dumps(config)  # JSON is YAML.
        self.report.quote("the config", text)
        for machine in self.folders:
            machine.write(self.file(machine), text)

    @contextmanager
    def serve(self, config: Entry) -> Iterator[Serving]:
        self.configure(config)
        eal = [] if config["network"].get("stack") == "linux" else [*self.eal, "--"]
        with self.server.start("margay-host", "--config", self.file(self.server)) as host:
            host.wait_for("is ready")
            with self.dpu.start("margay-nf", *eal, "--config", self.file(self.dpu)) as nf:
                nf.wait_for("is ready")
                nf.wait_for(f"host {self.host['name']} is up", patience_s=_CONNECT_PATIENCE_S)
                if eal:
                    nf.wait_for("link is up")
                serving = Serving(host, nf)
                yield serving
                serving.stop()

    def load(self, machine: Machine, target: str, *options: str, size: int, share: int = 1) -> Entry:
        """Sends one `share`th of the requests, as much more slowly. Returns the figures of `margay load`."""
        count, rate = max(self.requests // share, 2), max(self.rate // share, 1)
        amounts = f"--count={count}", f"--rate={rate}", f"--size={size}", f"--timeout={self.timeout_s}s"
        command = "margay", "load", target, *amounts, *options, "--json"
        answer = machine.ask(*command, patience_s=PATIENCE_S + self.timeout_s + count / rate)
        return dict(answer["runs"][0], wanted=count)

    def echo(self, machine: Machine, target: str, size: int, share: int = 1, flows: int = FLOWS) -> str:
        run = self.load(machine, target, "--expect-echo", f"--flows={flows}", size=size, share=share)
        if run["ok"] != run["wanted"] or run["duplicates"]:
            raise TrialError(f"{run['ok']} of {run['wanted']} requests to {target} got one exact reply")
        return f"{run['ok']} exact replies of {size} bytes"
