"""Whatever follows from constants and weights alone, computed ahead."""

from collections.abc import Iterator
from functools import partial

import tensorflow as tf

from jupyter_varshape.bridge.session import session_of
from jupyter_varshape.graph.emit import emit
from jupyter_varshape.graph.inline import Library
from jupyter_varshape.graph.nodes import Graph, Node, Ref
from jupyter_varshape.graph.protos import NodeDef
from jupyter_varshape.graph.prune import assemble, edited
from jupyter_varshape.graph.values import array_of
from jupyter_varshape.rewrite.folding_values import Value, Values, key_of

_ELEMENTS_AT_ONCE = 2**24
NUMBERS = frozenset("bool float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64".split())
_NEVER_CONSTANT = frozenset(["Switch", "Merge", "Enter", "Exit", "NextIteration", "LoopCond", "StopGradient"])


def fold_constants(graph: Graph, values: Values, library: Library) -> Graph:
    """Each numeric constant, given or computed, becomes a Placeholder with its value in `values`."""
    keys = {(name, 0): value.key for name, value in values.items() if value.dtype.name in NUMBERS}
    literals, computed = [], set()
    for node in graph.nodes.values():
        if (node.inputs or node.op == "Const") and all(ref in keys for ref in node.inputs) and _is_pure(node):
            attrs = NodeDef(op=node.op, attr=node.proto.attr).SerializeToString(deterministic=True)
            key = key_of(attrs, *map(keys.__getitem__, node.inputs))
            keys |= {(node.name, index): b"%b%d" % (key, index) for index in range(len(node.outputs()))}
            if node.inputs:
                computed.add(node.name)
            else:
                literals.append(values.hold(node.name, keys[node.name, 0], partial(_literal, node)))
    graph = edited(graph, literals)
    rest = [node for node in graph.nodes.values() if node.name not in computed]
    used = dict.fromkeys([*(ref for node in rest for ref in node.inputs), *graph.outputs.values()])
    wanted = [ref for ref in used if ref[0] in computed]
    for refs, read in _in_turns(graph, [ref for ref in wanted if keys[ref] not in values.made], values):
        for ref, tensor in _evaluate(graph, refs, values, library).items():
            again = partial(lambda ref: _evaluate(graph, [ref], values, library)[ref], ref)
            values.made[keys[ref]] = Value(keys[ref], tensor, again)
        for name in read:
            if (name, 0) not in used:
                values[name].release()
    nodes = {
        ref: values.hold(f"{ref[0]}/folded_{ref[1]}", keys[ref], values.made[keys[ref]].tensor)
        for ref in wanted
        if keys[ref] in values.made
    }
    return edited(graph, nodes.values(), {ref: (node.name, 0) for ref, node in nodes.items()})


def _literal(node: Node) -> tf.Tensor:
    return tf.constant(array_of(node.attr("value")))


def _in_turns(graph: Graph, refs: list[Ref], values: Values) -> Iterator[tuple[list[Ref], set[str]]]:
    """So that the weights never exist twice as a whole. Each turn comes with the values that it reads."""
    turn: list[Ref] = []
    seen: set[str] = set()
    elements = 0
    for ref in refs:
        turn.append(ref)
        pending = [ref[0]]
        while pending:
            if (name := pending.pop()) not in seen:
                seen.add(name)
                elements += values[name].size if name in values else 0
                pending += [source for source, _ in graph.nodes[name].inputs]
        if elements > _ELEMENTS_AT_ONCE or ref == refs[-1]:
            yield turn, seen & values.keys()
            turn, seen, elements = [], set(), 0


def _is_pure(node: Node) -> bool:
    return (
        node.definition is not None
        and not (node.definition.stateful or node.controls or node.bodies or node.op in _NEVER_CONSTANT)
        and all(dtype in NUMBERS for _, _, dtype in node.outputs())
    )


def _evaluate(graph: Graph, refs: list[Ref], values: Values, library: Library) -> dict[Ref, tf.Tensor]:
    wanted = {f"{name}:{index}": (name, index) for name, index in refs}
    graph = assemble(graph.nodes, {}, wanted)
    feeds = {f"{name}:0": values[name].array() for name in graph.nodes if name in values}
    try:
        with session_of(emit(graph, library)) as session:
            arrays = session.run(list(wanted), feeds)
    except (tf.errors.OpError, ValueError):
        # Perhaps an op that only the model's own device has. If not, the call will tell what is wrong.
        return {}
    return dict(zip(refs, map(tf.constant, arrays), strict=True))
