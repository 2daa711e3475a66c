"""The Fashion-MNIST test set, from Debian's dataset-fashion-mnist or the folder in MARGAY_FASHION_MNIST.

Fashion-MNIST is by Han Xiao, Kashif Rasul and Roland Vollgraf of Zalando Research, copyright 2017 Zalando SE,
under the MIT licence: https://github.com/zalandoresearch/fashion-mnist
"""

import gzip
import os
import struct
import zlib
from pathlib import Path

DEBIAN_FOLDER = "/usr/share/datasets/fashion-mnist"
IMAGES_FILE = "t10k-images-idx3-ubyte.gz"
LABELS_FILE = "t10k-labels-idx1-ubyte.gz"
IMAGE_SIDE = 28
IMAGE_BYTES = IMAGE_SIDE * IMAGE_SIDE


def _folder() -> Path:
    return Path(os.environ.get("MARGAY_FASHION_MNIST") or DEBIAN_FOLDER)


def _read(name: str) -> bytes:
    path = _folder() / name
    try:
        return gzip.decompress(path.read_bytes())
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path} is damaged ({error}); install or copy it again") from None


def _idx_header(*shape: int) -> bytes:
    """How an IDX file of unsigned bytes (type 8) with this shape begins."""
    return struct.pack(f">HBB{len(shape)}I", 0, 8, len(shape), *shape)


def available() -> bool:
    """Whether the test set's files are there."""
    return all((_folder() / name).is_file() for name in (IMAGES_FILE, LABELS_FILE))


def test_set() -> tuple[list[bytes], list[int]]:
    """The images, each 784 bytes by rows, and their labels from 0 to 9."""
    if not available():
        raise FileNotFoundError(
            f"no Fashion-MNIST test set in {_folder()}; run `sudo apt install dataset-fashion-mnist`, "
            f"or set MARGAY_FASHION_MNIST to a folder with {IMAGES_FILE} and {LABELS_FILE}"
        )
    images_file, labels_file = _read(IMAGES_FILE), _read(LABELS_FILE)
    labels = labels_file[len(_idx_header(0)) :]
    images_header = _idx_header(len(labels), IMAGE_SIDE, IMAGE_SIDE)
    pixels = images_file[len(images_header) :]
    if not (
        labels_file.startswith(_idx_header(len(labels)))
        and images_file.startswith(images_header)
        and len(pixels) == len(labels) * IMAGE_BYTES
    ):
        raise ValueError(
            f"{_folder()} does not hold 28x28 IDX images with a label each; install or copy it again"
        )
    return [pixels[start : start + IMAGE_BYTES] for start in range(0, len(pixels), IMAGE_BYTES)], list(labels)
