"""Large numbers as a person reads them."""

from collections.abc import Sequence


def scaled(number: float, units: Sequence[str]) -> str:
    """To three digits, in units that go up by thousands."""
    for unit in units:
        if number < 999.5 or unit == units[-1]:
            break
        number /= 1000
    return f"{float(f'{number:.3g}'):g} {unit}".strip()


def bytes_text(number: float) -> str:
    return scaled(number, ("B", "kB", "MB", "GB", "TB", "PB"))
