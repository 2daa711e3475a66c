"""Reads a config that `margay check` has passed, and as margay does."""

from pathlib import Path
from typing import Any

import yaml

Entry = dict[str, Any]

# margay takes these keys' words in any case, and the trials compare them.
_CHOICES = {"stack", "link", "backend", "rings_in"}


def _value_of(node: yaml.Node) -> Any:
    """Every scalar stays text. PyYAML would read 0000:03:00.0 in base 60, 010 in octal, and `no` as false."""
    if isinstance(node, yaml.ScalarNode):
        return node.value
    if isinstance(node, yaml.SequenceNode):
        return [_value_of(item) for item in node.value]
    entry = {key.value: _value_of(value) for key, value in node.value}
    merged = entry.pop("<<", [])
    for source in merged if isinstance(merged, list) else [merged]:
        entry = source | entry
    return {
        key: value.lower() if key in _CHOICES and isinstance(value, str) else value
        for key, value in entry.items()
    }


def read_config(file: Path) -> Entry:
    return dict(_value_of(yaml.compose(file.read_bytes(), yaml.BaseLoader)))


def integer(text: str) -> int:
    return int(text, 16 if "x" in text.lower() else 10)
