"""The first import of TensorFlow, which is slow, and fails in many ways if the install is broken."""

import sys
from importlib import import_module
from typing import Any

from jupyter_varshape.bridge.interrupts import uninterrupted
from jupyter_varshape.errors import ModelError


def import_tensorflow() -> Any:
    """To be called before any module that imports TensorFlow at its top."""
    try:
        with uninterrupted():
            return import_module("tensorflow")
    except Exception as error:
        raise ModelError(
            f"TensorFlow cannot be imported ({type(error).__name__}: {str(error).strip()}). Install versions "
            f"that fit together, with `{sys.executable} -m pip install --upgrade tensorflow 'numpy<2.6'`, "
            "and start Python again."
        ) from error
