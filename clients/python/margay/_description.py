"""What a service says of itself."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from ._errors import Error, TooLarge

# No datagram gets an answer that is larger than itself. The first size fits one frame on any path.
UDP_PADDINGS = (1232 - 16, 8192 - 16, 65000 - 16)


@dataclass(frozen=True)
class Tensor:
    """An input or an output of one request. A dimension that varies has a name in place of its size."""

    name: str
    type: str
    shape: tuple[int | str, ...]

    def __str__(self) -> str:
        return f"{self.type}[{', '.join(map(str, self.shape))}]"


@dataclass(frozen=True)
class Description:
    """A kernel has no inputs or outputs. An older host leaves `backend` and `digest` empty."""

    service: str
    runner: str
    backend: str
    digest: str
    batched: bool
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]


def tensors_from(entries: Any) -> tuple[Tensor, ...]:
    return tuple(Tensor(entry["name"], entry["type"], tuple(entry["shape"])) for entry in entries)


def description_from(outcome: bytes | Exception) -> Description:
    if isinstance(outcome, TooLarge):
        raise TooLarge("the description is longer than the service's datagrams; ask over TCP") from outcome
    if isinstance(outcome, Exception):
        raise outcome
    try:
        fields = json.loads(outcome)
        return Description(
            fields["service"],
            fields["runner"],
            fields.get("backend", ""),
            fields.get("digest", ""),
            fields.get("batched", False),
            tensors_from(fields["inputs"]),
            tensors_from(fields["outputs"]),
        )
    except (ValueError, KeyError, TypeError) as error:
        raise Error("the service's answer is not a description") from error
