"""Someone with no privilege, who types commands in a folder of their own."""

import os
import re
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from rig import config
from rig.client import Client
from rig.process import PATIENCE_S, Process

NOBODY = 65534
PORT = 7070


def can_be(uid):
    """In a user namespace, only one user may exist."""
    return subprocess.run(["setpriv", f"--reuid={uid}", "true"], capture_output=True).returncode == 0


def as_user(uid):
    identity = [f"--reuid={uid}", f"--regid={uid}", "--clear-groups"] if can_be(uid) else []
    no_capability = "--inh-caps=-all", "--bounding-set=-all", "--no-new-privs"
    return ["setpriv", *identity, *no_capability, "--pdeathsig=KILL"]


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def state_of(pid):
    """The letter that `ps` shows, or Z once the process has gone."""
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    return "Z"


def children_of(parent, name=""):
    """Those that run, and whose command line holds the name."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(FileNotFoundError, ProcessLookupError):
            state, parent_id = (entry / "stat").read_text().rpartition(") ")[2].split()[:2]
            if int(parent_id) == parent and state != "Z" and name in (entry / "cmdline").read_text():
                found.append(int(entry.name))
    return found


class Server(Process):
    def child(self, name):
        (pid,) = children_of(self.pid, name)
        return pid

    @property
    def call_lines(self):
        return re.findall(r"^  (.*margay'? call .*)", self.log, re.MULTILINE)


class User:
    def __init__(self, stack, installed, home):
        self._stack = stack
        self.installed, self.home = installed, home
        home.chmod(0o777)

    def hold(self, resource):
        """Enters a context manager until the end of the test."""
        return self._stack.enter_context(resource)

    def command(self, *words, cwd=None):
        # With no GPU in sight, a machine that has one gives the same answers. tests/gpu uses it.
        settings = (
            f"PATH={self.installed}:{os.environ['PATH']}",
            f"TMPDIR={self.home}",
            "CUDA_VISIBLE_DEVICES=",
        )
        return [*as_user(NOBODY), "env", "-C", cwd or self.home, *settings, *words]

    def run(self, *words, cwd=None, **keys):
        command = self.command(*words, cwd=cwd)
        return subprocess.run(command, capture_output=True, timeout=PATIENCE_S, **keys)

    def start(self, *words, cwd=None):
        process = self.hold(Server(self.command(*words, cwd=cwd)))
        self._stack.callback(lambda: print(process.log))
        return process

    def serve(self, *arguments, cwd=None, services=1):
        """Returns once it has said that it serves."""
        server = self.start("margay", "serve", *arguments, cwd=cwd)
        server.wait_for("margay call ", services)
        return server

    def client(self, port=PORT, address="127.0.0.1"):
        return self.hold(Client(port, address))

    def write_config(self, *services, folder=None, **keys):
        keys.setdefault("network", {"stack": "linux", "address": "127.0.0.1"})
        return config.write(folder or self.home, services, **keys)
