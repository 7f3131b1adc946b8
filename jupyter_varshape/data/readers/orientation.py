"""Which way up a picture is stored, by EXIF and TIFF."""

from jupyter_varshape.data.lazy import LazyArray

EXIF_PREFIX = b"Exif\0\0"
ORIENTATION_TAG = 0x0112
ENTRY_SIZE = 12
LONG_TYPE = 4

# For each EXIF orientation: whether rows and columns change places, and the axes that then run backwards.
_TURNS = {
    2: (False, "W"),
    3: (False, "HW"),
    4: (False, "H"),
    5: (True, ""),
    6: (True, "W"),
    7: (True, "HW"),
    8: (True, "H"),
}


def upright(values: LazyArray, orientation: int) -> LazyArray:
    swaps, reversed_axes = _TURNS.get(orientation, (False, ""))
    if swaps:
        values = values.named(values.axes.translate(str.maketrans("HW", "WH"))).arranged(values.axes)
    for axis in reversed_axes:
        values = values.flipped(axis)
    return values


def orientation_in(exif: bytes) -> int:
    """Found as `graph_exif` finds it, so that an export agrees on damaged blocks too.

    Pillow's own parser gives up at a damaged tag before this one, and `getexif` would decode a whole PNG
    and heed XMP, which viewers do not.
    """
    exif = exif.removeprefix(EXIF_PREFIX)
    if exif[:2] not in (b"II", b"MM"):
        return 1

    def number(start: int, size: int) -> int:
        digits = exif[start : start + size].ljust(size, b"\0")
        return int.from_bytes(digits, "little" if exif.startswith(b"II") else "big")

    first = number(4, 4) + 2
    for entry in range(first, min(first + ENTRY_SIZE * number(first - 2, 2), len(exif)), ENTRY_SIZE):
        if number(entry, 2) == ORIENTATION_TAG:
            return number(entry + 8, 4 if number(entry + 2, 2) == LONG_TYPE else 2)
    return 1
