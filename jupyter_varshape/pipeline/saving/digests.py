"""Short digests by which a resumed save tells that it goes on with the same items, model and options.

They go by content, so that a run can go on where the files have been copied to.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from jupyter_varshape.formats.source import Source
from jupyter_varshape.paths import RemotePath

_HEAD_BYTES = 2**16
_VALUES_SAMPLED = 2**12
# The index holds a checksum of each variable.
_SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt", "variables/variables.index")


def digest_of(value: object) -> str:
    """Of JSON's types and arrays."""
    text = json.dumps(value, sort_keys=True, default=lambda each: repr(np.asarray(each).tolist()))
    return sha256(text.encode()).hexdigest()[:12]


def item_digest(data: object) -> str | None:
    """From a sample of the item, to be quick. None if it cannot be read."""
    with suppress(OSError):
        if parts := list(_samples(data)):
            return sha256(b"".join(parts)).hexdigest()[:12]
    return None


def model_digest(source: Source) -> str:
    parts = sorted(node.op for node in source.graph.nodes.values())
    if path := source.path:
        for file in [path / name for name in _SAVED_MODEL_FILES] if path.is_dir() else [path]:
            with suppress(OSError), file.open("rb") as opened:
                parts.append(file_digest(opened, "sha256").hexdigest())
    elif source.owner:
        _, concrete = source.owner  # type: ignore[misc]
        parts += [str(item_digest(np.asarray(each))) for each in concrete.variables]  # type: ignore[has-type]
    return digest_of(parts)


def _samples(data: Any) -> Iterator[bytes]:
    if isinstance(data, Path | RemotePath):
        with data.open("rb") as file:
            yield file.read(_HEAD_BYTES)
            yield b"%d" % file.seek(0, 2)
    elif isinstance(data, bytes):
        yield data
    elif isinstance(data, Mapping):
        for name in sorted(data):
            yield from _samples(data[name])
    elif isinstance(data, np.ndarray | Image.Image):
        array = np.asarray(data)
        values = array.flat[:: array.size // _VALUES_SAMPLED | 1]
        yield repr(array.shape).encode()
        yield repr(values.tolist()).encode() if array.dtype == object else values.tobytes()
