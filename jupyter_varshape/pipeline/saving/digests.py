"""Short digests by which a resumed save tells that it goes on with the same items, model and options.

They go by content, so that a run can go on where the files have been copied to.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from jupyter_varshape.formats.source import Source
from jupyter_varshape.paths import RemotePath

_HEAD_BYTES = 2**16
_VALUES_SAMPLED = 2**12


def settings_digest(settings: Mapping[str, Any]) -> str:
    """They are of JSON's types, or arrays."""
    text = json.dumps(settings, sort_keys=True, default=lambda each: repr(np.asarray(each).tolist()))
    return _short(text.encode())


def item_digest(data: object) -> str | None:
    """From a sample of the item, to be quick. None if it cannot be read."""
    with suppress(OSError):
        if parts := list(_samples(data)):
            return _short(b"".join(parts))
    return None


def model_digest(source: Source) -> str:
    parts = sorted(node.op for node in source.graph.nodes.values())
    if source.version:
        parts += [source.version.graph, str(source.version.with_weights().weights)]
    elif source.owner:
        _, concrete = source.owner  # type: ignore[misc]
        parts += [str(item_digest(np.asarray(each))) for each in concrete.variables]  # type: ignore[has-type]
    return _short(" ".join(parts).encode())


def _short(data: bytes) -> str:
    return sha256(data).hexdigest()[:12]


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
