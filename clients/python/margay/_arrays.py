"""NumPy's arrays to and from bodies. Only `infer` imports it, so nothing else needs NumPy."""

from __future__ import annotations

import importlib
import math
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._description import Description, Tensor
from ._errors import Error

Array = NDArray[Any]
# NumPy gives each of these a byte, and a body packs them.
PACKED_BITS = {"int4": 4, "uint4": 4, "float4_e2m1fn": 4, "int2": 2, "uint2": 2}


def dtype_of(tensor: Tensor) -> np.dtype[Any]:
    if tensor.type in PACKED_BITS or tensor.type.startswith(("bfloat", "float8")):
        return np.dtype(getattr(importlib.import_module("ml_dtypes"), tensor.type))
    return np.dtype(tensor.type).newbyteorder("<")


def by_name(service: Description, given: Any, named: Mapping[str, Any]) -> dict[str, Any]:
    if not service.outputs:
        raise TypeError(f"service {service.service} is a kernel, and takes no tensors; use call()")
    names = [tensor.name for tensor in service.inputs]
    if given is None or isinstance(given, Mapping):
        values = {**(given or {}), **named}
    elif len(names) == 1 and not named:
        values = {names[0]: given}
    else:
        raise TypeError(f"service {service.service} takes {names}; give each by its name")
    if set(values) != set(names):
        raise TypeError(f"service {service.service} takes {names}, and was given {list(values)}")
    return values


def fits(tensor: Tensor, shape: tuple[int, ...]) -> bool:
    return len(shape) == len(tensor.shape) and all(
        isinstance(wanted, str) or wanted == size for wanted, size in zip(tensor.shape, shape)
    )


def as_sample(tensor: Tensor, value: Any) -> Array:
    """A float may be rounded. Nothing else may change on the way."""
    array = np.asarray(value)
    if not fits(tensor, array.shape):
        if array.shape[:1] != (1,) or not fits(tensor, array.shape[1:]):
            batch = array.ndim > 0 and fits(tensor, array.shape[1:])
            advice = "; a request holds one sample, and margay makes the batches" if batch else ""
            raise ValueError(f"input {tensor.name!r} is {tensor}, and has the shape {array.shape}{advice}")
        array = array.reshape(array.shape[1:])
    dtype = dtype_of(tensor)
    if array.dtype == dtype:
        return array
    if array.dtype.kind in "cOSUMm":
        raise TypeError(f"input {tensor.name!r} is {tensor}, and was given {array.dtype}")
    with np.errstate(all="ignore"):
        sample = array.astype(dtype)
        kept = (
            np.isfinite(sample) == np.isfinite(array)
            if "float" in tensor.type
            else sample.astype(np.float64) == array
        )
        if not np.all(kept):
            raise ValueError(f"input {tensor.name!r} has a value that {tensor.type} cannot hold")
    return sample


def bytes_of(tensor: Tensor, sample: Array) -> bytes:
    if bits := PACKED_BITS.get(tensor.type):
        each = np.unpackbits(
            np.frombuffer(sample.tobytes(), np.uint8)[:, None], axis=1, count=bits, bitorder="little"
        )
        return np.packbits(each, bitorder="little").tobytes()
    return sample.tobytes()


def pack(service: Description, given: Any, named: Mapping[str, Any]) -> bytes:
    values = by_name(service, given, named)
    samples = [(tensor, as_sample(tensor, values[tensor.name])) for tensor in service.inputs]
    sizes = [
        size
        for tensor, sample in samples
        for wanted, size in zip(tensor.shape, sample.shape)
        if isinstance(wanted, str)
    ]
    return b"".join([struct.pack(f"<{len(sizes)}I", *sizes), *(bytes_of(*each) for each in samples)])


def array_from(tensor: Tensor, data: memoryview, count: int) -> Array:
    if bits := PACKED_BITS.get(tensor.type):
        each = np.unpackbits(np.frombuffer(data, np.uint8), count=count * bits, bitorder="little")
        return np.packbits(each.reshape(count, bits), axis=1, bitorder="little").view(dtype_of(tensor))
    return np.frombuffer(data, dtype_of(tensor)).copy()


def unpack(service: Description, reply: bytes) -> dict[str, Array]:
    wrong = Error(
        f"a reply of {len(reply)} bytes is not the outputs that service {service.service} described"
    )
    at = 4 * sum(isinstance(size, str) for tensor in service.outputs for size in tensor.shape)
    if len(reply) < at:
        raise wrong
    sizes = iter(struct.unpack_from(f"<{at // 4}I", reply))
    arrays = {}
    for tensor in service.outputs:
        shape = [next(sizes) if isinstance(size, str) else size for size in tensor.shape]
        count = math.prod(shape)
        end = at + (count * PACKED_BITS.get(tensor.type, 8 * dtype_of(tensor).itemsize) + 7) // 8
        if end > len(reply):
            raise wrong
        arrays[tensor.name] = array_from(tensor, memoryview(reply)[at:end], count).reshape(shape)
        at = end
    if at != len(reply):
        raise wrong
    return arrays
