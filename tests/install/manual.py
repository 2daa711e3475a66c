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
        line = content.count("\n", 0, found.start("text"))
        yield Block(page, line, found["language"], text, found["excuse"])


def blocks(*languages):
    return [block for page in PAGES for block in _blocks_of(page) if block.language in languages]


def prose(page):
    return _BLOCK.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^-\w ]", "", heading.lower()).replace(" ", "-") for heading in headings}
