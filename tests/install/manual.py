"""The pages of the manual, and their fenced blocks."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
PAGES = [*sorted(CHECKOUT.glob("*.md")), *sorted(CHECKOUT.glob("docs/*.md"))]
_BLOCK = re.compile(
    r"^(?: *<!-- not run: (?P<excuse>.+) -->\n)? *```(?P<language>\w*)\n(?P<text>(?:.*\n)*?) *```$",
    re.MULTILINE,
)

# Excuses for blocks with no marker, by page and by how the block begins.
EXCUSES = {
    ("README.md", "tools/demo"): "it installs packages, and runs these tests",
    ("hardware.md", "tools/accept"): "tests/system/test_accept.py runs it",
    ("kernels.md", "meson compile"): "it installs into the system",
    ("kernels.md", "nvcc "): "tests/gpu/test_tutorial.py runs it",
    ("kernels.md", "g++ "): "tests/gpu/test_tutorial.py runs it",
    ("kernels.md", "meson setup plugins"): "tests/gpu/test_tutorial.py runs it",
    ("kernels.md", "$ python3"): "tests/gpu/test_tutorial.py runs it",
    ("kernels.md", "margay-host --config"): "it needs the tutorial's plug-in, and /dev/net/tun",
    ("port.md", "echo /ethdev"): "it needs DPDK's tools, which are a package of their own",
    ("port.md", "ip address add"): "it needs a BlueField",
}


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    language: str
    text: str
    excuse: str | None

    def __str__(self):
        return f"{self.page.name}:{self.line}"

    @property
    def commands(self):
        """Each on one line. A console block has them after `$ `, among their output."""
        lines = self.text.replace("\\\n", " ").splitlines()
        return [line[2:] for line in lines if line.startswith("$ ")] if self.language == "console" else lines


def _blocks_of(page):
    content = page.read_text()
    for found in _BLOCK.finditer(content):
        text = textwrap.dedent(found["text"])
        listed = (
            why for (name, start), why in EXCUSES.items() if name == page.name and text.startswith(start)
        )
        line = content.count("\n", 0, found.start("text"))
        yield Block(page, line, found["language"], text, found["excuse"] or next(listed, None))


def blocks(*languages):
    return [block for page in PAGES for block in _blocks_of(page) if block.language in languages]


def prose(page):
    return _BLOCK.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^-\w ]", "", heading.lower()).replace(" ", "-") for heading in headings}
