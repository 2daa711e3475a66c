"""Runs commands on a machine, through something like ssh."""

import json
import os
import re
import shlex
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any

from .report import Report

# A GPU's driver may compile the kernels at the first start.
PATIENCE_S = 120

# Each line of input names a signal for the program. The end of input stops it, so it cannot outlast us.
_KEEPER = """exec 3<&0
"$@" </dev/null 3<&- &
child=$!
{
  while read -r signal; do kill -s "$signal" $child; done
  kill $child
  for _ in $(seq 600); do sleep 0.1; done
  kill -9 $child
} <&3 >/dev/null 2>&1 &
watcher=$!
wait $child
status=$?
kill $watcher
exit $status"""


def _kept(command: Sequence[str]) -> list[str]:
    return ["sh", "-c", _KEEPER, "sh", *command]


def _end(child: "subprocess.Popen[bytes]") -> int:
    assert child.stdin
    child.stdin.close()
    try:
        return child.wait(PATIENCE_S)
    except subprocess.TimeoutExpired:
        child.kill()
        return child.wait()


def _text_of(file: IO[bytes]) -> str:
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0).decode(errors="replace")


class TrialError(Exception):
    """What was tried does not work."""


@dataclass(frozen=True)
class Outcome:
    status: int
    output: str
    errors: str

    @property
    def last_words(self) -> str:
        return ((self.errors.strip() or self.output.strip()).splitlines() or ["it printed nothing"])[-1]


class Program:
    """One that runs until it is stopped."""

    def __init__(self, name: str, child: "subprocess.Popen[bytes]", output: IO[bytes]) -> None:
        self._name = name
        self._child = child
        self._output = output
        self._final_log: str | None = None

    @property
    def log(self) -> str:
        return _text_of(self._output) if self._final_log is None else self._final_log

    def _failure(self, what: str) -> TrialError:
        lines = self.log.splitlines() or ["it printed nothing"]
        complaints = [line for line in lines if "error" in line or "warn" in line]
        return TrialError(f"{self._name} {what}: {(complaints or lines)[-1]}")

    def wait_for(self, text: str, times: int = 1, patience_s: float = PATIENCE_S) -> None:
        deadline = time.monotonic() + patience_s
        while True:
            status = self._child.poll()  # Before the log, so that its last words are seen.
            if self.log.count(text) >= times:
                return
            if status is not None:
                raise self._failure(f"exited with status {status}")
            if time.monotonic() > deadline:
                raise self._failure(f"did not log {text!r} in {patience_s:g} s")
            time.sleep(0.05)

    def reload(self) -> None:
        assert self._child.stdin
        with suppress(BrokenPipeError):
            self._child.stdin.write(b"HUP\n")
        self.wait_for("reloaded")

    def stop(self) -> None:
        status = _end(self._child)
        self._final_log = self.log
        if status:
            raise self._failure(f"exited with status {status}")


class Machine:
    """Whatever runs here goes into the report, but for its input and for `shell`, which may hold a login."""

    def __init__(self, name: str, shell: Sequence[str], report: Report) -> None:
        self.name = name
        self._shell = shell
        self._report = report

    def _launch(
        self, command: Sequence[str], output: IO[bytes], errors: IO[bytes]
    ) -> "subprocess.Popen[bytes]":
        try:
            # In a session of its own, so that Ctrl-C leaves it to be stopped in order.
            return subprocess.Popen(
                [*self._shell, shlex.join(command)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=errors,
                start_new_session=True,
            )
        except OSError as error:
            raise TrialError(f"cannot run a command on the {self.name}: {error.strerror}") from None

    def run(self, *command: str, given: str | None = None, patience_s: float = PATIENCE_S) -> Outcome:
        """A command that is `given` its input must end with that."""
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            child = self._launch(_kept(command) if given is None else command, output, errors)
            try:
                with suppress(subprocess.TimeoutExpired):
                    if given is None:
                        child.wait(patience_s)
                    else:
                        child.communicate(given.encode(), patience_s)
            finally:
                status = _end(child)
            outcome = Outcome(status, _text_of(output), _text_of(errors))
        self._report.quote(f"{self.name}: {shlex.join(command)}", outcome.output + outcome.errors, status)
        return outcome

    def expect(self, *command: str, given: str | None = None) -> str:
        outcome = self.run(*command, given=given)
        if outcome.status != 0:
            raise TrialError(f"{command[0]} failed on the {self.name}: {outcome.last_words}")
        return outcome.output

    def ask(self, *command: str, patience_s: float = PATIENCE_S) -> Any:
        """Returns the JSON that it prints, whatever its status: a report of faults is still an answer."""
        outcome = self.run(*command, patience_s=patience_s)
        failed = f"{command[0]} failed on the {self.name}"
        try:
            answer = json.loads(outcome.output)
        except ValueError:
            if not re.search(r'^(\{$|\[?\{")', outcome.output, re.MULTILINE):
                raise TrialError(f"{failed}: {outcome.last_words}") from None
            raise TrialError(
                f"{command[0]} printed more than its JSON on the {self.name}; does the login shell print?"
            ) from None
        if isinstance(answer, dict) and answer.get("error"):
            raise TrialError(f"{failed}: {answer['error']}")
        return answer

    def write(self, path: str, text: str) -> None:
        self.expect("sh", "-c", 'umask 077 && cat >"$0"', path, given=text)

    @contextmanager
    def folder(self) -> Iterator[str]:
        said = self.expect("mktemp", "-d", "-t", "margay-check.XXXXXX")
        # It is removed at the end, so a line that the login shell prints must not be taken for it.
        if not (found := re.search(r"^.*/margay-check\.\w{6}$", said, re.MULTILINE)):
            raise TrialError(f"mktemp named no folder on the {self.name}; is its command line run there?")
        path = found[0]
        try:
            yield path
        finally:
            self.run("rm", "-r", "--", path)

    @contextmanager
    def start(self, *command: str) -> Iterator[Program]:
        with tempfile.TemporaryFile() as output:
            child = self._launch(_kept(command), output, output)
            try:
                yield Program(command[0], child, output)
            finally:
                status = _end(child)
                self._report.quote(f"{self.name}: {shlex.join(command)}", _text_of(output), status)
