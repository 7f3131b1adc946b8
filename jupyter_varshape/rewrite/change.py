"""One entry in the list of what was done to a model."""

from typing import NamedTuple


class Change(NamedTuple):
    layer: str
    op: str
    before: str
    after: str
    reason: str
