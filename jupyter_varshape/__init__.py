"""Symbolic input shapes for TensorFlow models: which sizes work, why others fail, and running them fast."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from jupyter_varshape.bridge.importing import import_tensorflow
from jupyter_varshape.errors import DoubtError, InputError, ModelError, ShapeError, SpecError, VarshapeError
from jupyter_varshape.model import Model, load
from jupyter_varshape.rules import maps
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import shape_rule
from jupyter_varshape.rules.user_rules import Size

if TYPE_CHECKING:
    from jupyter_varshape.pipeline.training.images import images
    from jupyter_varshape.retracing import share_traces, watch

__all__ = [
    "DoubtError",
    "InputError",
    "Model",
    "ModelError",
    "Op",
    "ShapeError",
    "Size",
    "SpecError",
    "VarshapeError",
    "images",
    "load",
    "maps",
    "shape_rule",
    "share_traces",
    "watch",
]
_NEED_TENSORFLOW = {
    "images": "jupyter_varshape.pipeline.training.images",
    "share_traces": "jupyter_varshape.retracing",
    "watch": "jupyter_varshape.retracing",
}


def __getattr__(name: str) -> Any:
    if name in _NEED_TENSORFLOW:
        import_tensorflow()
        return getattr(import_module(_NEED_TENSORFLOW[name]), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def load_ipython_extension(ipython: Any) -> None:
    from jupyter_varshape.ui.magics import register

    register(ipython)


if "ipykernel" in sys.modules:
    from jupyter_varshape.ui.displaying import show_results_as_pictures

    show_results_as_pictures()
