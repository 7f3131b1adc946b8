"""The signature of an export: the pipeline, traced with open sizes."""

import re
from collections.abc import Iterable, Mapping
from keyword import kwlist
from math import inf
from pathlib import Path
from typing import Any

import tensorflow as tf

from jupyter_varshape.data.graph_bytes import require
from jupyter_varshape.export.fused import FusedImages, is_fused
from jupyter_varshape.graph.protos import SavedModel
from jupyter_varshape.pipeline.pipeline import Pipeline
from jupyter_varshape.symbolic.evaluate import substitute_all
from jupyter_varshape.symbolic.expr import Expr

_FAR_ABOVE_WHITE = 512  # a sharp resize overshoots 255 a little


def save_with_signature(module: tf.Module, pipeline: Pipeline, folder: Path) -> None:
    """The module becomes callable too."""
    specs = _fed_specs(pipeline)
    fused = FusedImages(pipeline, specs) if is_fused(pipeline) else None
    specs = fused.specs if fused else specs

    def serve(*tensors: tf.Tensor) -> Any:
        return dict((fused or pipeline)(_of_eight_bits(pipeline, dict(zip(specs, tensors, strict=True)))))

    names = _names_for_ops(specs)
    named = [tf.TensorSpec(spec.shape, spec.dtype, names[key]) for key, spec in specs.items()]
    signature = tf.function(serve, input_signature=named, autograph=False)
    module.__call__ = module.serve = (fused and fused.taking_ragged(signature)) or signature
    tf.saved_model.save(module, str(folder), signatures=signature.get_concrete_function())
    if renamed := {name: key for key, name in names.items() if name != key}:
        _restore_keys(folder / "saved_model.pb", renamed)


def _of_eight_bits(pipeline: Pipeline, inputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    """A signature turns any integers into its floats, so the type that would give their range is lost."""
    name = str(pipeline.supplied.main)
    if not (pipeline.steps and pipeline.decoder(name).depth == 8 and inputs[name].dtype.is_floating):
        return inputs
    complaint = (
        f"{name} has values far above 255, which is white to this export's steps. Scale them to 0 to 255, "
        "or export with a step such as Rescale(1/65535) in the place of ToTensor()."
    )
    return inputs | {name: require(inputs[name], ~tf.reduce_any(inputs[name] > _FAR_ABOVE_WHITE), complaint)}


def _fed_specs(pipeline: Pipeline) -> dict[str, tf.TensorSpec]:
    only_sizes = _only_sizes(pipeline) if pipeline.options.check else {}
    specs = {}
    for name, port in pipeline.supplied.items():
        lengths = port.shape and [
            n if isinstance(n, int) else None for n in substitute_all(port.shape, only_sizes)
        ]
        specs[name] = tf.TensorSpec(lengths, port.dtype)
    return specs


def _only_sizes(pipeline: Pipeline) -> dict[Expr, int]:
    """Of the axes that have one accepted size, and that are not padded or resized to it."""
    found = {}
    for axis in pipeline.inputs.places.keys() - pipeline.fitter(pipeline.options.on_mismatch).axes:
        sizes = pipeline.analysis.region.sizes(axis)
        if (
            not (sizes.endless or sizes.exact_up_to)
            and (least := sizes.above(1))
            and least == sizes.below(inf)
        ):
            found[axis] = least
    return found


def _names_for_ops(keys: Iterable[str]) -> dict[str, str]:
    """TensorFlow names an op after each input, and Python a keyword, but a signature's key is any text."""
    names: dict[str, str] = {}
    keywords = {"self", *kwlist}
    for key in keys:
        name = re.sub(r"^(?![A-Za-z0-9])", "input", re.sub(r"[^\w./-]", "_", key, flags=re.ASCII))
        while (keyword := re.sub(r"\W", "_", name).lower()) in keywords:
            name += "_"
        keywords.add(keyword)
        names[key] = name
    return names


def _restore_keys(file: Path, keys: Mapping[str, str]) -> None:
    saved = SavedModel.FromString(file.read_bytes())
    inputs = saved.meta_graphs[0].signature_def["serving_default"].inputs
    tensors = {keys.get(name, name): info.SerializeToString() for name, info in inputs.items()}
    inputs.clear()
    for key, info in tensors.items():
        inputs[key].ParseFromString(info)
    file.write_bytes(saved.SerializeToString())
