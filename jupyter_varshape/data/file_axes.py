"""Which of a file's axes are which of an input's."""

from jupyter_varshape.analysis.port import Port
from jupyter_varshape.data.lazy import UNNAMED, LazyArray
from jupyter_varshape.errors import InputError

_NOUNS = {"D": "slice", "T": "time point", "C": "channel", UNNAMED: "page"}
_USUAL_AXES = {1: "T", 2: "TC", 4: "DHWC"}


def axes_taken(port: Port) -> tuple[str | None, int | None]:
    """The axes of one sample, if an image, a volume or a recording could fill them, and its channels."""
    if port.layout:
        return "HWC", port.channels
    sample = [each for each in zip(port.roles, port.lengths or (), strict=False) if each[0] != "N"]
    roles = [role for role, _ in sample]
    axes = "".join(map(str, roles)) if all(roles) else _USUAL_AXES.get(len(roles), "")
    is_as_named = all(role in (None, axis) for role, axis in zip(roles, axes, strict=False))
    if not is_as_named or sorted(axes.replace("C", "")) not in (["T"], ["D", "H", "W"], ["H", "T", "W"]):
        return None, None
    return axes, sample[axes.index("C")][1] if "C" in axes else 1


def matched_to(values: LazyArray, axes: str, channels: int | None, given: str | None) -> LazyArray:
    """A file's values with `axes`, which end in C. Nothing that it holds is left out."""
    if values.axes == axes:
        return values
    kept = [at for at, axis in enumerate(values.axes) if axis in "HW" or values.shape[at] != 1]
    values = values.reordered(kept, "".join(values.axes[at] for at in kept))
    depth = axes.strip("HWC")
    own = values.axes.translate(str.maketrans("DT", depth * 2)) if depth else values.axes
    readings = _readings(own, depth) if UNNAMED in own else [own]
    if UNNAMED in own and given and not depth:
        readings = [given.replace("N", "")]
    fitting = [each for each in readings if sorted(each.replace("C", "", 1)) == sorted(axes[:-1])]
    if UNNAMED in own and not given:
        fitting = [each for each in fitting if "C" in own or "C" not in each or _has(values, each, channels)]
    if len(fitting) == 1 and len(fitting[0]) == values.ndim:
        return values.named(fitting[0]).arranged(axes)
    held = [
        counted(length, _NOUNS[axis])
        for axis, length in zip(values.axes, values.shape, strict=True)
        if axis in _NOUNS
    ]
    holds = f"The file holds {' of '.join([*held, ''])}{values.length('H')} x {values.length('W')} pixels"
    if fitting:
        raise InputError(
            f"{holds}, and does not say which axis has the channels. Save it with its axes named."
        )
    takes = f"one {'volume' if depth else 'image'}" + (
        f" of {counted(channels, 'channel')}" if channels else ""
    )
    raise InputError(f"{holds}, but the model takes {takes}. Save what it takes, or pass that as an array.")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _readings(own: str, depth: str) -> list[str]:
    """Pages without a name are slices or channels. tifffile saves an (H, W, C) array as pages too."""
    missing = "".join(axis for axis in depth + "C" if axis not in own)
    count = own.count(UNNAMED)
    if count > len(missing):
        return []
    orders = {missing[:count], missing[:count][::-1]}
    readings = [own.replace(UNNAMED, "{}").format(*order) for order in sorted(orders)]
    if own == UNNAMED * (len(depth) + 1) + "HW":
        readings.append(depth + "HWC")
    return readings


def _has(values: LazyArray, axes: str, channels: int | None) -> bool:
    return values.shape[axes.index("C")] == channels
