"""Numbers, shapes and sizes as a person reads them."""

from collections.abc import Mapping, Sequence

from jupyter_varshape.explain.quantities import bytes_text, scaled


def count(number: float | None) -> str:
    return scaled(number, ("", "k", "M", "G", "T", "P")) if number else ""


def memory(number: float | None) -> str:
    return bytes_text(number) if number else ""


def duration(seconds: float | None) -> str:
    return scaled(seconds * 1e6, ("\u00b5s", "ms", "s")) if seconds else ""


def shape_text(shape: Sequence[object] | None) -> str:
    if shape is None:
        return "?"
    return f"({', '.join('?' if size is None else str(size) for size in shape)})"


def sizes_text(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{name} = {size}" for name, size in sizes.items())


def extent_text(sizes: Sequence[int | None]) -> str:
    """A row's receptive field, such as "7 x 1", or "7" if it is that along every axis."""
    texts = [str(size or "all") for size in sizes if size != 0]
    return texts[0] if len(set(texts)) == 1 else " x ".join(texts)
