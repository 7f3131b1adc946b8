"""What the user chooses for a call, a run or an export."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from jupyter_varshape.analysis.layout import SPATIAL
from jupyter_varshape.analysis.memory.budget import Amount, parse_amount
from jupyter_varshape.analysis.port import Port
from jupyter_varshape.data.arguments import require_choice, require_count, require_flag
from jupyter_varshape.data.readers.stored import MAX_PIXELS
from jupyter_varshape.errors import InputError, not_among
from jupyter_varshape.pipeline.axis_ops import PAD_MODES
from jupyter_varshape.pipeline.inputs import Inputs
from jupyter_varshape.pipeline.prepare.dtypes import cast

ON_MISMATCH = ("error", "pad", "resize")


@dataclass(frozen=True, slots=True)
class Options:
    """`pad_mode` and `pad_value` hold for all inputs, or are dicts by input."""

    on_mismatch: str = "error"
    restore: bool = False
    preprocess: bool | None = None  # the steps are applied, unless they have been
    postprocess: bool = True
    constants: Mapping[str, Any] | None = None
    check: bool = True
    pad_mode: str | Mapping[str, str] = "constant"
    pad_value: Any = 0
    source_layout: str | None = None
    max_pixels: int = MAX_PIXELS
    memory: Amount | None = None

    def validate(self, inputs: Inputs) -> None:
        require_choice("on_mismatch", self.on_mismatch, ON_MISMATCH)
        require_count("max_pixels", self.max_pixels)
        if self.memory is not None:
            parse_amount(self.memory)
        for flag in ("restore", "postprocess", "check"):
            require_flag(flag, getattr(self, flag))
        if self.preprocess is not None:
            require_flag("preprocess", self.preprocess)
        if not isinstance(self.constants, Mapping | None):
            raise InputError('constants= takes a dict by input, as in {"min_size": 40}.')
        if self.source_layout:
            inputs.require_image("source_layout=")
        if self.restore and not any(role in SPATIAL for port in inputs.values() for role in port.roles):
            raise InputError("restore=True needs an input with axes named as in (N, H?, W?, C) or (N, T?).")
        for option, choice in (("pad_mode", self.pad_mode), ("pad_value", self.pad_value)):
            if isinstance(choice, Mapping) and (strays := choice.keys() - inputs.keys()):
                names = ", ".join(inputs)
                raise InputError(f"{option} names {strays.pop()!r}, but the inputs are {names}.")
        for name, port in inputs.items():
            mode, value = self.padding(name, port)
            require_choice("pad_mode", mode, PAD_MODES)
            if cast(value, port.dtype, f"pad_value for {name}").ndim:
                raise InputError(f"pad_value={value!r} is not one value. Give one, or a dict by input.")

    def padding(self, name: str, port: Port) -> tuple[str, Any]:
        """The mode and the value for one input."""
        mode = self.pad_mode.get(name, "constant") if isinstance(self.pad_mode, Mapping) else self.pad_mode
        value = self.pad_value.get(name, 0) if isinstance(self.pad_value, Mapping) else self.pad_value
        return mode, "" if port.dtype == "string" and value == 0 else value


_OPTIONS = [field.name for field in fields(Options)]


def read_options(options: Mapping[str, Any], inputs: Inputs) -> Options:
    for name in options.keys() - _OPTIONS:
        raise InputError(not_among("option", name, _OPTIONS))
    chosen = Options(**options)
    chosen.validate(inputs)
    return chosen
