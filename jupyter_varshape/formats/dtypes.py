"""The dtypes of a call, for a function that declares none. TensorFlow would trace it for each."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import numpy as np

from jupyter_varshape.formats.source import Source


def exact_dtypes(source: Source, given: Any) -> tuple[tuple[str, str], ...]:
    """For each input that is given as integers or booleans, which a float may not stand for."""
    named = given if isinstance(given, Mapping) else dict.fromkeys(source.graph.inputs, given)
    found = []
    for key in source.graph.inputs:
        with suppress(KeyError, TypeError, ValueError):  # what is wrong with an input is for the call to say
            value = named[key]
            dtype = value.dtype if hasattr(value, "dtype") else np.asarray(value).dtype
            if np.dtype(dtype.name).kind in "biu":
                found.append((key, dtype.name))
    return tuple(found)


def first_sample(items: Any) -> tuple[Any, Any]:
    """Also gives the items again, as a generator would have lost one."""
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        return items, items
    head = list(islice(items, 1))
    first = head[0] if head else None
    sample = first[0] if isinstance(first, tuple) and first else first
    return sample, chain(head, items) if isinstance(items, Iterator) else items
