"""results.jsonl, which has a line for each item. It alone says which files in a folder are results."""

import json
from dataclasses import asdict, dataclass
from pathlib import PureWindowsPath

from jupyter_varshape.pipeline.saving.encoding import FORMATS

INDEX = "results.jsonl"

_LINE_START = b'{"key": '


@dataclass(frozen=True, slots=True)
class IndexEntry:
    """`file` is a dict by output where each has a file of its own. The first release wrote no digests."""

    key: str | int
    file: str | dict[str, str] | None
    error: str | None
    item_digest: str | None = None
    run_digest: str | None = None

    @property
    def files(self) -> list[str]:
        return list(self.file.values()) if isinstance(self.file, dict) else [self.file] if self.file else []

    @property
    def line(self) -> bytes:
        return json.dumps(asdict(self)).encode() + b"\n"


def parse_index(data: bytes) -> list[IndexEntry] | None:
    """None if this is no index of ours. A crash may have cut the last line short."""
    *lines, last = data.removeprefix(b"\xef\xbb\xbf").rstrip(b"\0").split(b"\n")
    is_torn = _LINE_START.startswith(last[: len(_LINE_START)]) and _entry(last) is None
    entries = [_entry(line) for line in (lines if is_torn else [*lines, last]) if line.strip()]
    return [entry for entry in entries if entry] if all(entries) else None


def _entry(line: bytes) -> IndexEntry | None:
    try:
        entry = IndexEntry(**json.loads(line))
        return entry if isinstance(entry.key, str | int) and all(map(_is_result_name, entry.files)) else None
    except (ValueError, TypeError):
        return None


def _is_result_name(name: str) -> bool:
    path = PureWindowsPath(name)  # which knows both kinds of slash
    return not path.anchor and ".." not in path.parts and path.suffix[1:] in FORMATS
