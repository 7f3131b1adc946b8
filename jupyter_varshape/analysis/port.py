"""An input or an output of a model, as the user sees it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from jupyter_varshape.analysis.layout import Roles
from jupyter_varshape.rules.tensor import Shape
from jupyter_varshape.symbolic.expr import Dim


@dataclass(frozen=True)
class Port:
    """One of unknown rank has no `shape`."""

    dtype: str
    shape: Shape | None
    roles: Roles

    @cached_property
    def batch_axis(self) -> int | None:
        return self.roles.index("N") if "N" in self.roles else None

    @property
    def batch_length(self) -> Dim | None:
        return None if self.shape is None or self.batch_axis is None else self.shape[self.batch_axis]

    @cached_property
    def layout(self) -> str | None:
        """Such as "NCHW", if this is an image."""
        is_image = {"H", "W"} <= set(self.roles) <= set("NHWC") and len(set(self.roles)) == len(self.roles)
        return "".join(map(str, self.roles)) if is_image and self.dtype != "string" else None

    @property
    def lengths(self) -> list[int | None] | None:
        """The shape as TensorFlow writes it."""
        return (
            None if self.shape is None else [each if isinstance(each, int) else None for each in self.shape]
        )

    @property
    def sample_rank(self) -> int | None:
        return None if self.shape is None else len(self.shape) - (self.batch_axis is not None)

    def image_shape(self, height: int, width: int, channels: int, count: int = 1) -> tuple[int, ...]:
        lengths = {"N": count, "H": height, "W": width, "C": channels}
        return tuple([lengths[role] for role in str(self.layout)])

    def image_size(self, shape: Sequence[Any]) -> tuple[Any, Any]:
        return shape[self.roles.index("H")], shape[self.roles.index("W")]

    @property
    def channels(self) -> int | None:
        length = self.shape[self.roles.index("C")] if self.shape and "C" in self.roles else 1
        return length if isinstance(length, int) else None
