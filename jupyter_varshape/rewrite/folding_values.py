"""Tensors that are known ahead. Graphs that make one in the same way share it."""

from collections.abc import Callable
from hashlib import sha256
from math import prod

import numpy as np
import tensorflow as tf

from jupyter_varshape.graph.nodes import Node, make_node

_ALWAYS_KEPT = 4096  # elements


def key_of(*parts: bytes) -> bytes:
    """The same for the same parts."""
    return sha256(b"".join(sha256(part).digest() for part in parts)).digest()


class Value:
    """A large one that no graph runs on is let go, and `make` gives it again if another graph needs it."""

    def __init__(self, key: bytes, tensor: tf.Tensor, make: Callable[[], tf.Tensor]) -> None:
        self.key, self.dtype, self.shape = key, tensor.dtype, tuple(tensor.shape)
        self.size: int = prod(self.shape)
        self._tensor, self._make, self._is_in_use = tensor, make, False

    def tensor(self) -> tf.Tensor:
        if self._tensor is None:
            self._tensor = self._make()
        return self._tensor

    def array(self) -> np.ndarray:
        return np.asarray(self.tensor())

    def use_on(self, device: str) -> tf.Tensor:
        if not self._is_in_use:
            tensor = self.tensor()
            with tf.device(device):
                self._tensor, self._is_in_use = tf.identity(tensor), True
        return self._tensor

    def release(self) -> None:
        if not self._is_in_use and self.size > _ALWAYS_KEPT:
            self._tensor = None


class Values(dict[str, Value]):
    """One graph's, by the name of the Placeholder that stands for each. `made` is shared, and goes by key."""

    def __init__(self, given: dict[str, Value], made: dict[bytes, Value]) -> None:
        super().__init__(given)
        self.made = made

    def hold(self, name: str, key: bytes, make: Callable[[], tf.Tensor]) -> Node:
        if key not in self.made:
            self.made[key] = Value(key, make(), make)
        self[name] = self.made[key]
        return make_node(name, "Placeholder", dtype=self[name].dtype.name)
