"""Preparing, the network and finishing as one graph, for inputs of given shapes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import partial
from typing import Any, NamedTuple

import tensorflow as tf

from jupyter_varshape.analysis.geometry.tracks import InputAxis
from jupyter_varshape.analysis.layout import SPATIAL
from jupyter_varshape.bridge.interrupts import uninterrupted
from jupyter_varshape.data.layout import CANONICAL
from jupyter_varshape.data.lazy import LazyArray
from jupyter_varshape.formats.reading import read
from jupyter_varshape.graph.nodes import Graph, Ref, make_node
from jupyter_varshape.graph.prune import assemble
from jupyter_varshape.pipeline.finish.original import Original
from jupyter_varshape.pipeline.pipeline import Pipeline
from jupyter_varshape.pipeline.prepare.fitting import Fit
from jupyter_varshape.pipeline.prepare.percentiles import GivenPercentile
from jupyter_varshape.pipeline.tiled.assertions import conditions_of, unguarded
from jupyter_varshape.rewrite.settling import inlined, with_branches_taken
from jupyter_varshape.spec.steps import Percentile
from jupyter_varshape.symbolic.terms import symbols_of

PREPARING, FINISHING = "before the network", "after the network"
_ASSERTED = "asserted by "
_SCOPES = {"prepare": PREPARING, "finish": FINISHING}


class ArraySpec(NamedTuple):
    shape: tuple[int, ...]
    dtype: str


class Measured(NamedTuple):
    """The values that a `Percentile` step gets are the output `key`, and its two results the input `key`."""

    key: str
    step: Percentile
    values: Ref


class Spliced(NamedTuple):
    graph: Graph
    shapes: dict[str, tuple[int, ...]]  # of the graph's inputs
    original: Original
    measured: list[Measured]
    conditions: dict[str, Ref]  # that the network asserts


def specs_of(sources: Mapping[str, LazyArray]) -> dict[str, ArraySpec]:
    return {
        name: ArraySpec(each.shape, "string" if each.dtype.kind in "OSU" else each.dtype.name)
        for name, each in sources.items()
    }


def place_of(node: str) -> str | None:
    """In words, for a node that is not the network's."""
    return _SCOPES.get(node.partition("//")[0])


def spliced(pipeline: Pipeline, specs: Mapping[str, ArraySpec], network: Graph) -> Spliced:
    """`network` is the graph that is loaded."""
    steps = {_key(at): step for at, step in enumerate(pipeline.steps) if isinstance(step, Percentile)}
    specs = {
        **specs,
        **dict.fromkeys(steps, ArraySpec((2, *_samples_and_channels(pipeline, specs)), "float32")),
    }
    before, fit = _preparing(pipeline, specs)
    image = pipeline.supplied.image
    original = Original(pipeline.route, fit, specs[image].shape[1:3] if image else ())
    made: Any = pipeline.analysis.output_shapes(pipeline.inputs.sizes_in(fit.fed))
    results = {key: ArraySpec(made[key], network.dtype(ref)) for key, ref in network.outputs.items()}
    after = _traced(lambda outputs: pipeline.finish(outputs, original), results)
    taken = with_branches_taken(network, {key: tuple(each) for key, each in fit.fed.items()})
    asserted = conditions_of(taken)
    graph = _chained(specs, before, taken.graph, after, asserted)
    conditions = {name: graph.outputs.pop(_ASSERTED + name) for name in asserted}
    measured = [Measured(key, step, graph.outputs.pop(key)) for key, step in steps.items()]
    return Spliced(graph, {key: each.shape for key, each in specs.items()}, original, measured, conditions)


def _key(place: int) -> str:
    return f"percentiles {place}"


def _preparing(pipeline: Pipeline, specs: Mapping[str, ArraySpec]) -> tuple[Graph, Fit]:
    """Each `Percentile` step gives out its values, and takes its bounds from an input."""
    fits: list[Fit] = []

    def prepare(given: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        measured = {}

        def exchange(key: str, bounds: tf.Tensor, batch: tf.Tensor) -> tf.Tensor:
            measured[key] = tf.cast(batch, tf.float32)
            return tf.unstack(tf.reshape(bounds, [2, batch.shape[0], *[1] * (batch.shape.rank - 2), -1]))

        fed = copy(pipeline)
        fed.steps = tuple(
            GivenPercentile(step.low, step.high, partial(exchange, _key(at), given.pop(_key(at))))
            if isinstance(step, Percentile)
            else step
            for at, step in enumerate(pipeline.steps)
        )
        pixels = [given.pop(image)] if (image := pipeline.supplied.image) else []
        batch = fed.prepare({name: fed.as_array(name, each) for name, each in given.items()}, pixels)
        fits.append(batch.fit)
        return {**batch.inputs, **measured}

    return _traced(prepare, specs), fits[0]


def _chained(
    specs: Mapping[str, ArraySpec], before: Graph, network: Graph, after: Graph, asserted: Mapping[str, Ref]
) -> Graph:
    """What `before` gives and the network does not take stays an output, and so does what that asserts."""
    inputs = {
        key: make_node(f"prepare//{at}", "Placeholder", dtype=each.dtype, shape=each.shape)
        for at, (key, each) in enumerate(specs.items())
    }
    aliases: dict[Ref, Ref] = {}
    nodes = [
        *inputs.values(),
        *inlined(before, "prepare/", [(each.name, 0) for each in inputs.values()], aliases),
        *unguarded(network, asserted),
        *inlined(after, "finish/", list(network.outputs.values()), aliases),
    ]
    prepared = _outputs(before, "prepare/")
    aliases |= {(name, 0): prepared.pop(key) for key, name in network.inputs.items()}
    names, outputs = {key: node.name for key, node in inputs.items()}, _outputs(after, "finish/") | prepared
    outputs |= {_ASSERTED + name: ref for name, ref in asserted.items()}
    return assemble({node.name: node for node in nodes}, names, outputs, (), aliases)


def directions(pipeline: Pipeline, specs: Mapping[str, ArraySpec]) -> list[list[InputAxis]]:
    """The axes to cut, outermost first: a batch of several, and those of space. Inputs share them by name."""
    found: dict[object, list[InputAxis]] = {"N": []}
    for name in sorted(specs, key=lambda name: name != pipeline.supplied.main):
        port = pipeline.inputs[name]
        for at, (role, length) in enumerate(zip(port.roles, port.shape or (), strict=False)):
            varies = role != "C" and not symbols_of(length).isdisjoint(pipeline.analysis.varying)
            if role == "N" or role in SPATIAL or varies:
                axis = CANONICAL.index(str(role)) if name == pipeline.supplied.image else at
                if specs[name].shape[axis] > 1:
                    found.setdefault(role or length, []).append((name, axis))
    return sorted(
        filter(None, found.values()),
        key=lambda axes: (axes is not found["N"], axes[0][0] != pipeline.supplied.main, axes[0][1]),
    )


def _samples_and_channels(pipeline: Pipeline, specs: Mapping[str, ArraySpec]) -> tuple[int, ...]:
    name = pipeline.supplied.main
    if name is None:
        return ()
    roles: Sequence[Any] = CANONICAL if name == pipeline.supplied.image else pipeline.inputs[name].roles
    lengths = dict(zip(roles, specs[name].shape, strict=False))
    return lengths.get("N", 1), lengths.get("C", 1)


def _traced(
    stage: Callable[[dict[str, tf.Tensor]], Mapping[str, Any]], specs: Mapping[str, ArraySpec]
) -> Graph:
    """Keys may be any text, so the function goes by numbers."""
    keys: list[str] = []

    def numbered(*tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        results = stage(dict(zip(specs, tensors, strict=True)))
        keys[:] = results
        return {f"y{at}": tf.identity(each) for at, each in enumerate(results.values())}

    signature = [tf.TensorSpec(*each, name=f"x{at}") for at, each in enumerate(specs.values())]
    with uninterrupted():
        graph = read(tf.function(numbered, autograph=False).get_concrete_function(*signature)).graph
    inputs = {key: graph.inputs[f"x{at}"] for at, key in enumerate(specs)}
    return Graph(graph.nodes, inputs, {key: graph.outputs[f"y{at}"] for at, key in enumerate(keys)})


def _outputs(graph: Graph, scope: str) -> dict[str, Ref]:
    return {key: (f"{scope}/{name}", index) for key, (name, index) in graph.outputs.items()}
