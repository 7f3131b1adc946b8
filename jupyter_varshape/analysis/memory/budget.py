"""How much memory some work may take: an amount that the user gives, or a share of what is free."""

import re
from collections.abc import Iterator
from contextlib import suppress
from math import inf
from numbers import Real
from pathlib import Path, PurePosixPath
from typing import TypeAlias

from jupyter_varshape.errors import InputError

Amount: TypeAlias = str | float

_SHARE_OF_FREE = 0.8
_AMOUNT = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:e\+?\d+)?)\s*(?:([kmgtp])(i?))?(?:b|bytes?)?", re.I | re.A)
_OWN_GROUPS, _ALL_GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller, which version 2 leaves unnamed: the limit, the use, and the spare cache in that.
_GROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def budget(memory: Amount | None, device: str | None = None) -> int:
    return int(_SHARE_OF_FREE * free_bytes(device)) if memory is None else parse_amount(memory)


def parse_amount(memory: Amount) -> int:
    """In bytes. A GB is 1000**3 of them, and a GiB 1024**3."""
    number = 0.0
    if isinstance(memory, str) and (found := _AMOUNT.fullmatch(" ".join(memory.split()))):
        power = "kmgtp".index(found[2].lower()) + 1 if found[2] else 0
        number = float(found[1]) * (1024 if found[3] else 1000) ** power
    elif isinstance(memory, Real) and not isinstance(memory, bool):
        number = float(memory)
    if not 1 <= number < inf:
        raise InputError(
            f'memory is {memory!r}. Give an amount such as "1.5GB" or "512 MiB", or a number of bytes.'
        )
    return round(number)


def free_bytes(device: str | None = None) -> int:
    """Of the host, unless a `device` of a running TensorFlow is named, such as "CPU:0" or "GPU:0"."""
    import psutil

    on_host = max(min([psutil.virtual_memory().available, *_room_in_groups()]), 0)
    if device is None:
        return on_host
    from jupyter_varshape.bridge.pools import room_in_pool

    return room_in_pool(device) + (on_host if device.startswith("CPU") else 0)


def _room_in_groups() -> Iterator[int]:
    """What each control group round this process still allows, as in a container or a batch job."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller in _GROUP_FILES:
            limit, use, spare = _GROUP_FILES[controller]
            own = PurePosixPath(path.lstrip("/"))
            for folder in (_ALL_GROUPS / controller / group for group in [own, *own.parents]):
                with suppress(OSError, ValueError):  # a container sees only some, and "max" is no limit
                    room = int((folder / limit).read_text()) - int((folder / use).read_text())
                    counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                    yield room + int(counts.get(spare, 0))
