"""Memory that TensorFlow has taken for itself, which the system no longer counts as free."""

from functools import cache

import tensorflow as tf

from jupyter_varshape.bridge.private import uses_onednn


def room_in_pool(device: str) -> int:
    """A GPU's pool has a fixed size. A CPU has one with oneDNN, which keeps the most that it has held."""
    if device.startswith("CPU") and not uses_onednn():
        return 0
    use = tf.config.experimental.get_memory_info(device)
    return int((use["peak"] if device.startswith("CPU") else _limits()[device]) - use["current"])


@cache
def _limits() -> dict[str, int]:
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        return {each.name.partition("device:")[2]: each.memory_limit_bytes for each in session.list_devices()}
