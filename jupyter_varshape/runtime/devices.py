"""The device that a model runs on, by a name such as "GPU:0"."""

import re

from jupyter_varshape.errors import InputError, ModelError, not_among


def device_name(device: object) -> str:
    """ "gpu", "/GPU:0" and "/device:GPU:0" are all "GPU:0"."""
    found = re.fullmatch(
        r"(?:.*device:|/)?([a-z_]+)(?::(\d{1,4}))?", str(getattr(device, "name", device)), re.I
    )
    if not found:
        raise InputError(f'{device!r} does not name a device. Give one such as "CPU", "GPU" or "GPU:1".')
    return f"{found[1].upper()}:{int(found[2] or 0)}"


def choose_device(wanted: str | None) -> str:
    import tensorflow as tf

    present = list(map(device_name, tf.config.list_logical_devices()))
    if wanted is None:
        return "GPU:0" if "GPU:0" in present else "CPU:0"
    if wanted not in present:
        raise ModelError(not_among("device", wanted, present))
    return wanted
