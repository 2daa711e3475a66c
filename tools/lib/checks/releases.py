"""Builds margay's earlier releases from the git history, into .cache/, for tests/compat.

Run as a command, it builds them all, and fails if the history lacks one.
"""

import fcntl
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from rig import programs
from rig.doctor import CLI
from rig.errors import RigError, UnavailableError, require_tool

from .command import run_command

CHECKOUT = Path(__file__).resolve().parents[3]

# Only the wire matters here, so this is the quickest build that there is: unoptimised, and in one piece.
_OPTIONS = (
    "-Ddpu=enabled -Dhost=enabled -Dcuda=disabled -Dtests=disabled "
    "-Dbuildtype=plain -Db_ndebug=true -Dwarning_level=0 -Dunity=on -Dunity_size=100"
)


def _run(*command: str | Path) -> None:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RigError(f"{command[0]} exited with status {done.returncode}:\n{done.stdout}{done.stderr}")


@dataclass(frozen=True)
class Release:
    version: str
    commit: str

    @property
    def source(self) -> Path:
        return CHECKOUT / ".cache/releases" / self.commit

    @property
    def build(self) -> Path:
        return self.source / "build"

    def provide(self) -> None:
        """Builds the three programs unless they are up to date, or waits for the process that is at it."""
        self.source.parent.mkdir(parents=True, exist_ok=True)
        with self.source.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (self.build / "build.ninja").exists():
                self._unpack()
                _run("meson", "setup", self.build, self.source, *_OPTIONS.split())
            _run("ninja", "-C", self.build, programs.NF, programs.HOST, CLI)

    def _unpack(self) -> None:
        require_tool("git", "git")
        shutil.rmtree(self.source, ignore_errors=True)
        self.source.mkdir()
        archive = self.source / "source.tar"
        try:
            _run("git", "-C", CHECKOUT, "archive", "--output", archive, self.commit)
        except RigError as error:
            raise UnavailableError(
                f"release {self.version} is commit {self.commit[:7]}, which git cannot find here; use a full "
                f"clone, or run `git fetch --unshallow`\n{error}"
            ) from None
        _run("tar", "-xf", archive, "-C", self.source)
        archive.unlink()


# Each line is tested against today's programs.
RELEASES = [
    Release("0.1.0", "9a385c131270480a2868d8efa1dee97b5f8fb478"),
]


def main() -> int:
    for release in RELEASES:
        release.provide()
    return 0


if __name__ == "__main__":
    run_command("releases", main)
