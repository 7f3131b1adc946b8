"""What a model tells of itself beyond one graph: its layers' classes, and the graphs of other sizes."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from jupyter_varshape.errors import ModelError
from jupyter_varshape.formats.source import Source
from jupyter_varshape.graph.nodes import Graph
from jupyter_varshape.graph.values import SavedShape

_OBJECTS, _DESCRIPTION = 1, 5  # fields of Keras 2's SavedMetadata and SavedObject messages
_GENERATED_NAMES = {"up_sampling2d": "UpSampling2D", "resizing": "Resizing", "center_crop": "CenterCrop"}


class Retraced(NamedTuple):
    graph: Graph
    is_afresh: bool  # no part of it was built earlier, with numbers of the saved size


class Evidence:
    """Nothing is read or traced until it is asked for."""

    def __init__(self, source: Source, signature: str | None, outputs: Sequence[str]) -> None:
        self._source, self._signature, self._outputs = source, signature, outputs
        self._model: Any = source.owner[0] if isinstance(source.owner, tuple) else None
        self._traced: dict[tuple[SavedShape, ...], Retraced | None] = {}

    @cached_property
    def has_own_code(self) -> bool:
        """Whether it is live, and not made of Keras's own layers alone, whose classes tell all."""
        if not hasattr(self._model, "layers"):
            return self._model is not None
        return not all(
            _is_built_in(each) and "Lambda" not in type(each).__name__ for each in _layers(self._model)
        )

    def class_of(self, layer: str) -> str | None:
        """Keras 3's exports record a class only in the name that Keras gives a layer that has none."""
        name = layer.rpartition("/")[2]
        if self._is_keras_3_export:
            return _GENERATED_NAMES.get(re.sub(r"(_\d+)+$", "", name))
        return self._classes.get(name)

    @cached_property
    def _is_keras_3_export(self) -> bool:
        meta = self._source.meta_graph
        roots = meta.object_graph_def.nodes[:1] if meta else ()
        return any(child.local_name == "_all_variables" for root in roots for child in root.children)

    @cached_property
    def _classes(self) -> dict[str, str]:
        """By the layer's own name. A name that layers of several classes have tells nothing."""
        classes: dict[str, set[str]] = {}
        live = [(each.name, type(each).__name__) for each in _layers(self._model) if _is_built_in(each)]
        for name, kind in live or self._recorded_layers():
            classes.setdefault(name, set()).add(kind)
        return {name: kinds.pop() for name, kinds in classes.items() if len(kinds) == 1}

    def _recorded_layers(self) -> list[tuple[str, str]]:
        if self._source.meta_graph is None or self._source.path is None:
            return []
        try:
            objects = _fields((self._source.path / "keras_metadata.pb").read_bytes(), _OBJECTS)
            described = [json.loads(text) for each in objects for text in _fields(each, _DESCRIPTION)]
        except (OSError, DecodeError, ValueError):
            return []
        return [(each.get("name"), each.get("class_name")) for each in described]

    def traced_at(self, shapes: Mapping[str, SavedShape]) -> Retraced | None:
        """None if the model's code does not take these shapes, or is not at hand."""
        from jupyter_varshape.bridge.live import trace_at
        from jupyter_varshape.formats.live import from_traced

        if (key := tuple(shapes.values())) not in self._traced:
            try:
                other = from_traced(trace_at(self._model, self._signature, shapes), self._outputs)
            except ModelError:
                self._traced[key] = None
            else:
                is_reused = not other.library.functions.keys().isdisjoint(self._source.library.functions)
                self._traced[key] = Retraced(
                    other.graph, not is_reused and not hasattr(self._model, "layers")
                )
        return self._traced[key]


def _layers(model: Any) -> Iterator[Any]:
    """The model itself too."""
    yield model
    for layer in getattr(model, "layers", ()):
        yield from _layers(layer)


def _is_built_in(layer: object) -> bool:
    return type(layer).__module__.startswith(("keras.", "tf_keras."))


def _fields(message: bytes, number: int) -> list[bytes]:
    fields: Any = UnknownFieldSet(Empty.FromString(message))
    return [field.data for field in fields if field.field_number == number]
