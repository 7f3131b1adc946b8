"""The first import of TensorFlow, which is slow, and fails in many ways if the install is broken."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from jupyter_varshape.bridge.interrupts import uninterrupted
from jupyter_varshape.errors import ModelError


def import_tensorflow() -> Any:
    """To be called before any module that imports TensorFlow at its top."""
    try:
        _start()
        return import_module("tensorflow")
    except Exception as error:
        raise ModelError(
            f"TensorFlow cannot be imported ({type(error).__name__}: {str(error).strip()}). Install versions "
            f"that fit together, with `{sys.executable} -m pip install --upgrade tensorflow 'numpy<2.6'`, "
            "and start Python again."
        ) from error


@cache
def _start() -> None:
    with uninterrupted(), _unlogged():
        import_module("tensorflow").config.list_physical_devices()


@cache
def start_devices() -> None:
    """From here on, TensorFlow's devices and thread pools are as the user has set them."""
    tf = import_tensorflow()
    with _unlogged():
        tf.config.list_logical_devices()
        with (
            tf.Graph().as_default(),
            tf.compat.v1.Session(config=tf.compat.v1.ConfigProto(device_count={"GPU": 0})) as session,
        ):
            session.run(tf.no_op())  # the first one has its own line to log


@contextmanager
def _unlogged() -> Iterator[None]:
    """TensorFlow logs an error for having no GPU. A log level that hid it would hide all later errors too."""
    own_level = "1" if "tensorflow" in sys.modules else None  # which it sets as it is imported
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") not in (None, own_level) or sys.__stderr__ is None:
        yield
        return
    kept = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)
