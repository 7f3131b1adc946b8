"""The device that a model runs on, by a name such as "GPU:0"."""

import os
import re
import subprocess
import sys
import warnings
from collections.abc import Collection
from functools import cache

from jupyter_varshape.bridge.importing import import_tensorflow, start_devices
from jupyter_varshape.errors import InputError, ModelError, not_among


def device_name(device: object) -> str:
    """ "gpu", "/GPU:0" and "/device:GPU:0" are all "GPU:0"."""
    found = re.fullmatch(
        r"(?:.*device:|/)?([a-z_]+)(?::(\d{1,4}))?", str(getattr(device, "name", device)), re.I
    )
    if not found:
        raise InputError(f'{device!r} does not name a device. Give one such as "CPU", "GPU" or "GPU:1".')
    return f"{found[1].upper()}:{int(found[2] or 0)}"


def spare_the_gpus(wanted: object) -> None:
    """As it starts, TensorFlow claims nearly all of each GPU's memory, unless told to take what it needs."""
    if wanted is not None and device_name(wanted).startswith("CPU"):
        os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")


def choose_device(wanted: str | None, weights_on: Collection[str] = ()) -> str:
    """`weights_on` are the devices that hold a live model's variables, which cannot be moved."""
    tf = import_tensorflow()
    start_devices()
    present = list(map(device_name, tf.config.list_logical_devices()))
    is_hidden = tf.config.list_physical_devices("GPU") or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if wanted is not None and wanted not in present:
        mend = f" {_unusable_gpu()}" if wanted.startswith("GPU") and not is_hidden else ""
        raise ModelError(not_among("device", wanted, present) + mend.rstrip())
    if wanted is None and not is_hidden:
        _warn_of_unusable_gpu()
    holders = sorted(set(map(device_name, weights_on)))
    if wanted is None:
        return (
            holders[-1] if holders and holders[-1] in present else "GPU:0" if "GPU:0" in present else "CPU:0"
        )
    if holders and wanted not in holders:
        warnings.warn(
            f"The model's variables are on {holders[-1]}. So that training shows, they stay there, and each "
            f'call copies them. Build the model under tf.device("{wanted}"), or save it and load the path.',
            stacklevel=2,
        )
    return wanted


@cache
def _warn_of_unusable_gpu() -> None:
    if message := _unusable_gpu():
        warnings.warn(
            f'{message} Until then models run on the CPU; device="CPU" silences this.', stacklevel=2
        )


def _unusable_gpu() -> str:
    """For when TensorFlow has found none. Empty if NVIDIA's driver lists none either."""
    try:
        listed = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, timeout=10).stdout
    except (OSError, subprocess.SubprocessError):
        return ""
    if not (found := re.match(r"GPU \d+: ([^(\n]+)", listed)):
        return ""
    mend = "Install its CUDA libraries with `pip install 'jupyter_varshape[gpu]'`, and start Python again."
    if sys.platform == "win32":
        mend = "On Windows it can do so only under WSL2, with `pip install 'jupyter_varshape[gpu]'`."
    return f"This machine has a GPU, {found[1].strip()}, which TensorFlow cannot use. {mend}"
