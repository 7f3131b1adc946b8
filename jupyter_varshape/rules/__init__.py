"""How each op's output shapes follow from its inputs, and what it requires of them."""

from jupyter_varshape.rules import (
    branches,
    convolution,
    data_dependent,
    elementwise,
    images,
    indexing,
    jax_modules,
    joining,
    linear_algebra,
    lists,
    loops,
    pooling,
    recurrences,
    reductions,
    reshaping,
    signal,
    slicing,
    sources,
    text,
)

__all__ = [
    "branches", "convolution", "data_dependent", "elementwise", "images", "indexing", "jax_modules",
    "joining", "linear_algebra", "lists", "loops", "pooling", "recurrences", "reductions", "reshaping",
    "signal", "slicing", "sources", "text",
]  # fmt: skip
