"""Child processes that cannot outlive their parent."""

import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from .errors import RigError, require_tool

# Only a failing run waits this long, so it is sized for sanitizers and emulators.
PATIENCE_S = 60.0


def _state_and_parent(stat: Path) -> tuple[str, int]:
    try:
        state, parent = stat.read_text().rpartition(")")[2].split()[:2]
    except OSError:
        return "X", 0
    return state, int(parent)


def _has_stopped(pid: int) -> bool:
    return all(_state_and_parent(stat)[0] in "TZX" for stat in Path(f"/proc/{pid}/task").glob("*/stat"))


def family_of(pid: int) -> list[int]:
    parents = {
        int(name): _state_and_parent(Path("/proc", name, "stat"))[1]
        for name in os.listdir("/proc")
        if name.isdigit()
    }
    family = [pid]
    for member in family:
        family.extend(child for child, parent in parents.items() if parent == member)
    return family


class Process:
    """A running program and its output. Leaving the `with` block kills it if it still runs."""

    def __init__(
        self, command: Sequence[str | Path], env: Mapping[str, str] | None = None, output: int | None = None
    ) -> None:
        """With `output`, the program writes to that descriptor, and `log` stays empty."""
        require_tool("setpriv", "util-linux")
        self.name = Path(command[0]).name
        # An unnamed file: unlike a pipe it never blocks the child, and it cannot be left behind.
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 (__exit__ closes it)
        self._final_log = ""
        self._child = subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", *command],
            stdin=subprocess.DEVNULL,
            stdout=self._output if output is None else output,
            stderr=subprocess.STDOUT,
            env={**os.environ, **(env or {})},
            # Ctrl-C reaches only the parent, which stops its children in order. A session of its own would do
            # that too, but Linux shares a CPU evenly between sessions, whichever of them yields.
            process_group=0,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._final_log = self.log
        self._output.close()

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def ended(self) -> bool:
        """Whether the caller has seen the program end, by `wait`, `stop` or `kill`."""
        return self._child.returncode is not None

    @property
    def log(self) -> str:
        """Standard output and standard error so far."""
        if self._output.closed:
            return self._final_log
        fd = self._output.fileno()
        return os.pread(fd, os.fstat(fd).st_size, 0).decode(errors="replace")

    def failure(self, what: str) -> RigError:
        return RigError(f"{self.name} {what}. Its output:\n{self.log}")

    def wait_for(self, text: str, times: int = 1, timeout_s: float = PATIENCE_S) -> None:
        """Waits until the output has held `text` that many times since the start."""
        deadline = time.monotonic() + timeout_s
        while True:
            status = self._child.poll()  # Before the log, so that its last words are seen.
            if self.log.count(text) >= times:
                return
            if status is not None:
                raise self.failure(f"exited with status {status} before it logged {text!r}")
            if time.monotonic() > deadline:
                raise self.failure(f"did not log {text!r} within {timeout_s:g} s")
            time.sleep(0.02)

    def wait(self, timeout_s: float = PATIENCE_S) -> int:
        """Returns the exit status."""
        try:
            return self._child.wait(timeout_s)
        except subprocess.TimeoutExpired:
            raise self.failure(f"did not exit within {timeout_s:g} s") from None

    def expect_success(self, timeout_s: float = PATIENCE_S) -> None:
        if status := self.wait(timeout_s):
            raise self.failure(f"exited with status {status}")

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        """Asks the program to end, and checks that it was still running and exits 0."""
        if (status := self._child.poll()) is not None:
            raise self.failure(f"had already exited with status {status}")
        self.send(how)
        self.expect_success()

    def send(self, what: signal.Signals) -> None:
        self._child.send_signal(what)

    def freeze(self) -> None:
        """Returns once every thread has stopped, in the processes that it has started too."""
        os.killpg(self.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        for pid in self.family()[1:]:
            while os.getpgid(pid) == self.pid and not _has_stopped(pid):
                time.sleep(0.001)

    def thaw(self) -> None:
        os.killpg(self.pid, signal.SIGCONT)

    def family(self) -> list[int]:
        """Its own id, and then those of its descendants."""
        return family_of(self.pid)

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()


def run_for_json(*command: str | Path) -> Any:
    """Like `run`, for a command that prints JSON and may warn beside it."""
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=PATIENCE_S, check=False
    )
    if done.returncode != 0:
        raise RigError(f"{command[0]} exited with status {done.returncode}:\n{done.stdout}{done.stderr}")
    return json.loads(done.stdout)


def run(*command: str | Path) -> str:
    """Runs a short command that must succeed, and returns its output."""
    with Process(command) as child:
        child.expect_success()
        return child.log
