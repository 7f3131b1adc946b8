"""Checks of the options that several entry points share."""

from collections.abc import Sequence
from numbers import Integral

from jupyter_varshape.errors import InputError


def require_count(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{name}={value!r} cannot be used. Give a whole number, 1 or more.")


def require_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(f'"{choice}"' for choice in choices)
        raise InputError(f"{name}={value!r} is not known. Choose one of {listed}.")


def require_flag(name: str, value: object) -> None:
    if not isinstance(value, bool):
        raise InputError(f"{name}={value!r} cannot be used. Give True or False.")
