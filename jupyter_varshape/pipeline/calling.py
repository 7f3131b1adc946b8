"""`model(x)`: one batch, or one sample, from the user's hands to the network and back."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

from jupyter_varshape.data.graph_decode import decode_in_graph
from jupyter_varshape.data.item import image_pixels
from jupyter_varshape.data.layout import ArrayLayout
from jupyter_varshape.data.sources import images_given
from jupyter_varshape.errors import InputError
from jupyter_varshape.pipeline.axis_ops import shape_of
from jupyter_varshape.pipeline.dtypes import cast, cast_tensor
from jupyter_varshape.pipeline.feeder import Feeder, Plan
from jupyter_varshape.pipeline.graph_call import call_in_graph
from jupyter_varshape.pipeline.handling import Handling
from jupyter_varshape.pipeline.preprocess import from_layout, preprocess
from jupyter_varshape.spec.steps import Step, size_after

_AS_IT_IS = Plan({})


class Caller:
    def __init__(self, feeder: Feeder) -> None:
        self._feeder, self._contract = feeder, feeder.contract
        self._dtypes = {name: tf.as_dtype(port.dtype) for name, port in feeder.contract.inputs.items()}
        self._numpy_dtypes = {name: np.dtype(dtype.as_numpy_dtype) for name, dtype in self._dtypes.items()}

    def __call__(self, given: Any, options: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        contract, handling = self._contract, self._feeder.handling(options)
        named, image = self._named(given), contract.image
        if handling.steps(contract) or (image and (handling.source_layout or _holds_pictures(named[image]))):
            return self._on_images(named, handling)

        inputs, is_single = self._batched(named)
        outputs = self._run(inputs, handling)
        return self._unbatched(outputs) if is_single else outputs

    def _named(self, given: Any) -> Mapping[str, Any]:
        names = self._dtypes.keys()
        if not isinstance(given, np.ndarray) and isinstance(given, Mapping):
            if given.keys() != names:
                raise InputError(
                    f"The model takes {', '.join(names) or 'no inputs'}, but was given "
                    f"{', '.join(map(str, given)) or 'none'}. Use exactly its names."
                )
            return given
        if len(names) != 1:
            raise InputError(f"The model has {len(names)} inputs. Give a dict with {', '.join(names)}.")
        return dict.fromkeys(names, given)

    def _batched(self, named: Mapping[str, Any]) -> tuple[dict[str, Any], bool]:
        """The inputs in the model's dtypes and with a batch axis, and whether that had to be added."""
        inputs, is_single, is_batch = {}, False, False
        for name, port in self._contract.inputs.items():
            value = named[name]
            if isinstance(value, tf.Tensor):
                if value.dtype is not self._dtypes[name]:
                    value = cast_tensor(value, port.dtype, name)
            elif (
                type(value) is not np.ndarray
                or value.dtype != self._numpy_dtypes[name]
                or value.dtype == object
            ):
                value = cast(value, port.dtype, name)
            if port.batch_axis is not None:
                if len(value.shape) == len(port.roles) - 1:
                    value, is_single = tf.expand_dims(value, port.batch_axis), True
                else:
                    is_batch = True
            inputs[name] = value
        return inputs, is_single and not is_batch

    def _run(
        self,
        inputs: dict[str, Any],
        handling: Handling,
        steps: Sequence[Step] = (),
        raw_size: Sequence[Any] = (),
    ) -> dict[str, Any]:
        feeder, plan = self._feeder, _AS_IT_IS
        if handling.check or handling.on_mismatch != "error":
            shapes = tuple([tuple(value.shape) for value in inputs.values()])
            if not tf.executing_eagerly() and any(None in shape for shape in shapes):
                return call_in_graph(feeder, feeder.resolver, inputs, handling, steps, raw_size)
            plan = feeder.plan(shapes, handling.on_mismatch)
            plan = plan if handling.check or not plan.refusal else _AS_IT_IS
        outputs = feeder.execute(feeder.fit(inputs, plan, handling), plan)
        if not handling.restore:
            return outputs
        return feeder.restore(outputs, steps, raw_size or feeder.restore.size_in(inputs), plan.resized)

    def _on_images(self, named: Mapping[str, Any], handling: Handling) -> dict[str, tf.Tensor]:
        contract, restore = self._contract, handling.restore
        steps = handling.steps(contract)
        name, port = contract.require_image("Preprocessing")
        layout = contract.array_layout(handling.source_layout, bool(steps))
        if isinstance(value := named[name], tf.Tensor) and (
            value.dtype != tf.string or tf.is_symbolic_tensor(value)
        ):
            return self._on_tensor(named, layout, handling)
        items, is_batch = images_given(named[name], layout, handling.max_pixels)
        images = [image_pixels(item, contract.color, handling.max_pixels) for item in items]
        sizes = [image.shape[:2] if restore else size_after(steps, *image.shape[:2]) for image in images]
        share_a_batch = len({(size, image.shape[2]) for size, image in zip(sizes, images, strict=True)}) == 1
        if not share_a_batch and len(named) > 1:
            raise InputError("The images differ in size, so they cannot share a batch. Use run().")

        results = []
        for group in (
            [images] if share_a_batch and port.batch_axis is not None else [[each] for each in images]
        ):
            inputs, _ = self._batched({**named, name: self._feeder.image_batch(group, steps)})
            results.append(self._run(inputs, handling, steps, group[0].shape[:2]))
        if len(results) > 1:
            return self._joined(results)
        return results[0] if is_batch else self._unbatched(results[0])

    def _on_tensor(
        self, named: Mapping[str, Any], layout: ArrayLayout, handling: Handling
    ) -> dict[str, tf.Tensor]:
        """With ops alone, which serves inside a tf.function and lets gradients through."""
        contract, steps = self._contract, handling.steps(self._contract)
        name, port = contract.require_image("Preprocessing")
        image, order = named[name], "HWC"
        if image.dtype != tf.string:
            order = layout.of(tuple(image.shape))
        elif image.shape.rank == 0:
            image = decode_in_graph(image, contract.color, handling.max_pixels)
        else:
            raise InputError("Inside a tf.function, give one encoded image at a time, as a scalar string.")
        batch = from_layout(image, order)
        inputs, _ = self._batched({**named, name: preprocess(batch, steps, str(port.layout), port.dtype)})
        outputs = self._run(inputs, handling, steps, shape_of(batch)[1:3])
        return outputs if "N" in order else self._unbatched(outputs)

    def _joined(self, results: list[dict[str, tf.Tensor]]) -> dict[str, tf.Tensor]:
        joined = {}
        for name, port in self._contract.outputs.items():
            parts = [outputs[name] for outputs in results]
            if port.batch_axis is None or any(part.shape != parts[0].shape for part in parts):
                raise InputError(
                    f"The images differ in size, and their {name} cannot share a batch. Use run(), or add a "
                    "Resize step."
                )
            joined[name] = tf.concat(parts, port.batch_axis)
        return joined

    def _unbatched(self, outputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        axes = {name: self._contract.outputs[name].batch_axis for name in outputs}
        return {
            name: tensor
            if (axis := axes[name]) is None or tensor.shape[axis] not in (1, None)
            else tf.squeeze(tensor, axis)
            for name, tensor in outputs.items()
        }


def _holds_pictures(value: Any) -> bool:
    if type(value) is np.ndarray:
        return value.dtype.kind in "OSU"
    if isinstance(value, tf.Tensor):
        return value.dtype is tf.string
    if isinstance(value, list | tuple):
        shapes = {tuple(each.shape) for each in value if hasattr(each, "shape")}
        return len(shapes) > 1 or any(map(_holds_pictures, value[:1]))
    return isinstance(value, tf.RaggedTensor | bytes | str | os.PathLike | Image.Image)
