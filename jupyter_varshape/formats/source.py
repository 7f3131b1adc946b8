"""A model as it was given: its flat graph, and where its weights are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from jupyter_varshape.errors import ModelError, not_among
from jupyter_varshape.formats.version import Version
from jupyter_varshape.graph.inline import Library, parse_ref
from jupyter_varshape.graph.nodes import Graph, Node, Ref
from jupyter_varshape.paths import AnyPath


@dataclass(frozen=True, eq=False, repr=False)
class Source:
    name: str
    graph: Graph  # an input's Placeholder has the shape that the signature gives it
    library: Library
    path: AnyPath | None = None  # the SavedModel's folder, or the model's file
    meta_graph: Any = None  # a SavedModel's: its saver, initialisers and assets
    captures: Mapping[str, Any] = field(default_factory=dict)  # a live model's tensors, by node
    owner: object = None  # the live model, which keeps those alive
    version: Version | None = None  # of the files
    guesses_dtypes: bool = False  # as a live function that declares none makes it do


def flat_graph(library: Library, inputs: Mapping[str, tuple[str, Node]], outputs: Mapping[str, Ref]) -> Graph:
    """`inputs` gives, for each key, the tensor that is fed and the Placeholder to stand for it."""
    graph = library.flatten(dict(inputs.values()), outputs)
    return replace(graph, inputs={key: node.name for key, (_, node) in inputs.items()})


def pick_outputs(wanted: Sequence[str], tensors: Mapping[str, str]) -> dict[str, Ref]:
    """All, if none are named. A sparse or ragged output has no tensor's name."""
    for key in wanted or tensors:
        if key not in tensors:
            raise ModelError(not_among("output", key, sorted(tensors)))
        if not tensors[key]:
            dense = ",".join(sorted(filter(tensors.get, tensors)))
            mend = f"Leave it out with --outputs {dense}, or return" if dense else "Return"
            raise ModelError(f"The output {key!r} is a sparse or ragged tensor. {mend} its dense parts.")
    return {key: parse_ref(tensors[key]) for key in wanted or sorted(tensors)}
