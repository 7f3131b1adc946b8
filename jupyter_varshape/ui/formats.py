"""Numbers, shapes and sizes as a person reads them."""

from collections.abc import Mapping, Sequence


def count(number: float | None) -> str:
    return _scaled(number, ("", "k", "M", "G", "T", "P"))


def memory(number: float | None) -> str:
    return _scaled(number, ("B", "kB", "MB", "GB", "TB", "PB"))


def duration(seconds: float | None) -> str:
    return _scaled(seconds and seconds * 1e6, ("\u00b5s", "ms", "s"))


def shape_text(shape: Sequence[object] | None) -> str:
    if shape is None:
        return "?"
    return f"({', '.join('?' if size is None else str(size) for size in shape)})"


def sizes_text(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{name} = {size}" for name, size in sizes.items())


def _scaled(number: float | None, units: Sequence[str]) -> str:
    if not number:
        return ""
    for unit in units:
        if number < 999.5 or unit == units[-1]:
            break
        number /= 1000
    return f"{float(f'{number:.3g}'):g} {unit}".strip()
