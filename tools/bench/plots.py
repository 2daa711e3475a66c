"""Draws a benchmark's figures: a panel for each unit, a bar for each median, and a dot for each run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib  # type: ignore[import]
import matplotlib.figure  # type: ignore[import]

from .figures import Figure

_STYLE = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,  # A dollar sign is only that.
    "svg.fonttype": "none",  # Text stays text, which keeps the file small.
    "svg.hashsalt": "margay",  # The same figures give the same file.
}
_OURS, _OTHERS, _MET, _MISSED = "#e0a040", "#b8c0c8", "#7cb88a", "#e07a70"


def _printable(text: str) -> str:
    """Matplotlib would copy a control character into the SVG, where XML forbids it."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _colour(figure: Figure) -> str:
    if figure.verdict:
        return _MET if figure.met else _MISSED
    return _OURS if figure.name.startswith("margay") else _OTHERS


def _draw_panel(axes: Any, figures: Sequence[Figure]) -> None:
    for row, figure in enumerate(figures):
        axes.barh(row, figure.median, height=0.7, color=_colour(figure))
        axes.plot(figure.values, [row] * len(figure.values), ".", color="#303030", markersize=3)
        for bound in (figure.at_least, figure.at_most):
            if bound is not None:
                axes.vlines(bound, row - 0.45, row + 0.45, color="black")
        median = f"{figure.median:.3g}" if figure.median < 100 else f"{figure.median:,.0f}"
        axes.text(
            1.02, row, f"{median}   {figure.verdict}", va="center", transform=axes.get_yaxis_transform()
        )
    axes.set_yticks(range(len(figures)), [_printable(figure.name) for figure in figures])
    axes.set(xlabel=_printable(figures[0].unit), xlim=(0, None), ylim=(len(figures) - 0.4, -0.6))


def draw(path: Path, title: str, figures: Sequence[Figure]) -> None:
    panels: dict[str, list[Figure]] = {}
    for figure in figures:
        panels.setdefault(figure.unit, []).append(figure)
    with matplotlib.rc_context(_STYLE):
        inches = 8.5, 0.4 + 0.6 * len(panels) + 0.24 * len(figures)
        sheet = matplotlib.figure.Figure(figsize=inches, layout="constrained")
        sheet.suptitle(_printable(title))
        rows = [len(panel) + 0.2 for panel in panels.values()]
        grid = sheet.subplots(len(panels), squeeze=False, height_ratios=rows)
        for (axes,), panel in zip(grid, panels.values(), strict=True):
            _draw_panel(axes, panel)
        sheet.savefig(path, metadata={"Date": None, "Creator": None})
