"""Gradients of the model's own, as tf.custom_gradient and gradient_override_map give them.

A custom gradient stands on an IdentityN, and reads tensors of the graph that it was defined in. Here those
become further inputs of the IdentityN, where they can be found in whatever function it ends up.
"""

import weakref
from dataclasses import replace
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
import tensorflow as tf

from jupyter_varshape.bridge import private
from jupyter_varshape.errors import ModelError
from jupyter_varshape.formats.objects import bound_objects, leaves
from jupyter_varshape.formats.source import Source
from jupyter_varshape.graph.emit import GRADIENT
from jupyter_varshape.graph.inline import Expansion, Library, parse_ref
from jupyter_varshape.graph.nodes import Graph, Node, Ref, constant, make_node
from jupyter_varshape.graph.protos import GraphDef, NodeDef
from jupyter_varshape.graph.prune import assemble, edited
from jupyter_varshape.graph.tracing import add_ops

_SAVED = "_gradient_op_type"


class _Backward(NamedTuple):
    """A function of the gradients of an IdentityN's outputs, and then of some tensors of the model."""

    graph: Graph
    library: Library
    is_given: list[bool]  # for each input of the IdentityN: whether its gradient is among the outputs
    captures: list[Ref | None]  # None for one that cannot be found


def has_own_gradients(graph: Graph) -> bool:
    return any(_SAVED in node.proto.attr for node in graph.all_nodes())


def with_own_gradients(
    graph: Graph, source: Source, for_saving: bool = False, is_body: bool = False
) -> Graph:
    """One that was not saved gives way to the gradient of its ops. One that cannot be saved again raises."""
    nodes = dict(graph.nodes)
    pruned: dict[str, Node] = {}  # which only a gradient may read
    aliases: dict[Ref, Ref] = {}
    for node in graph.nodes.values():
        if node.bodies:
            bodies = {
                key: [with_own_gradients(body, source, for_saving, is_body=True) for body in each]
                for key, each in node.bodies.items()
            }
            nodes[node.name] = replace(node, bodies=bodies)
        elif _SAVED in node.proto.attr and node.op != "IdentityN":
            nodes[node.name] = _marked(node, node.attr(_SAVED))
        elif _SAVED in node.proto.attr and (origin := node.origin):
            pruned, aliases = origin.flat.nodes, origin.flat.aliases
            backward = _traced(node, origin, source, nodes) if source.owner else _saved(node, origin, source)
            if backward is None:
                continue
            backward = _reading_ahead(_as_rewritten(backward, node, origin), nodes)
            # tf.saved_model.save does not look for gradients in the functions of an imported graph.
            if for_saving and (is_body or None in backward.captures):
                nodes |= {each.name: each for each in _refusing(node)}
                continue
            tf.RegisterGradient(name := f"gradient_{uuid4().hex}")(_Gradient(backward, node.name))
            read = [ref for ref in backward.captures if ref]
            dtypes = [*node.attr("T"), *((nodes.get(each) or pruned[each]).dtype(i) for each, i in read)]
            nodes[node.name] = _marked(node.changed([*node.inputs, *read], T=dtypes), name)
    return assemble(pruned | nodes, graph.inputs, graph.outputs, graph.effects, aliases)


def note_imported(graph: Graph) -> None:
    """tf.saved_model.save traces a gradient without saying for which op."""
    for node in graph.nodes.values():
        if node.op == "IdentityN" and GRADIENT in node.proto.attr:
            gradient = private.registered_gradient(node.attr(GRADIENT))
            gradient.imported = weakref.ref(tf.compat.v1.get_default_graph())


class _Gradient:
    def __init__(self, backward: _Backward, node: str) -> None:
        self._backward, self._node, self.__name__ = backward, node, "gradient"
        self.imported: Any = None

    @tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
    def __call__(self, op: tf.Operation | None, *given: tf.Tensor | None) -> list[tf.Tensor | None]:
        graph, library, is_given, captures = self._backward
        if None in captures:
            raise ModelError(
                f"The custom gradient of {self._node} cannot be carried over to this graph. "
                "Take the gradient of the model as TensorFlow loads it."
            )
        count = len(is_given)
        inputs = (op or self.imported().get_operation_by_name(self._node)).inputs
        fed = [tf.zeros_like(x) if dx is None else dx for x, dx in zip(inputs, given[:count], strict=False)]
        tensors = map(tf.convert_to_tensor, [*fed, *inputs[count:]])
        found = iter(add_ops(graph, library, dict(zip(graph.inputs.values(), tensors, strict=True))))
        return [*(next(found) if each else None for each in is_given), *[None] * len(captures)]


def _as_rewritten(backward: _Backward, node: Node, origin: Expansion) -> _Backward:
    """Where a rewrite feeds the node otherwise, a name may now stand for a tensor in another layout."""
    saved = origin.flat.nodes.get(node.name, node)
    now = dict(zip(map(origin.settled, saved.inputs), node.inputs, strict=False))
    if all(before == after for before, after in now.items()):
        return backward
    return backward._replace(captures=[ref and now.get(ref) for ref in backward.captures])


def _reading_ahead(backward: _Backward, nodes: dict[str, Node]) -> _Backward:
    """Takes values in the place of variables, which could not be saved. The reads are added to `nodes`."""
    graph, captures = backward.graph, list(backward.captures)
    consumers = graph.consumers()
    for place, name in enumerate([*graph.inputs.values()][len(backward.is_given) :]):
        if (handle := captures[place]) and graph.dtype((name, 0)) == "resource":
            reads, captures[place] = consumers[name], None
            if reads and all(read.op == "ReadVariableOp" for read in reads):
                dtype = reads[0].attr("dtype")
                nodes[name] = make_node(name, "ReadVariableOp", [handle], dtype=dtype)
                captures[place] = name, 0
                aliases = {(read.name, 0): (name, 0) for read in reads}
                graph = edited(graph, [make_node(name, "Placeholder", dtype=dtype)], aliases)
    return backward._replace(graph=graph, captures=captures)


def _refusing(node: Node) -> list[Node]:
    """The IdentityN, behind ops that pass its values on and raise if a gradient is taken."""
    message = f"The custom gradient of {node.name} cannot be exported. Take it of the source model."
    inputs, stops = list(node.inputs), []
    for place, dtype in enumerate(node.attr("T")):
        if tf.as_dtype(dtype).is_floating or tf.as_dtype(dtype).is_complex:
            name = f"{node.name}/no_gradient_{place}"
            stops.append(make_node(name, "PreventGradient", [inputs[place]], T=dtype, message=message))
            inputs[place] = name, 0
    return [*stops, node.changed(inputs)]


def _marked(node: Node, gradient: str) -> Node:
    proto = NodeDef(attr=node.proto.attr)
    proto.attr[GRADIENT].s = gradient.encode()
    return replace(node, proto=proto)


def _saved(node: Node, origin: Expansion, source: Source) -> _Backward | None:
    library, wanted = source.library, node.attr(_SAVED)
    registered = library.graph_def.library.registered_gradients
    function = next((each.gradient_func for each in registered if each.registered_op_type == wanted), None)
    if not function or not source.meta_graph:
        return None
    objects = source.meta_graph.object_graph_def

    def captured(number: int) -> Ref | None:
        if not objects.nodes[number].HasField("captured_tensor"):
            bound = bound_objects(source.meta_graph).items()
            return next(
                ((name, 0) for name, each in bound if each == number and name in origin.flat.nodes), None
            )
        tensor = objects.nodes[number].captured_tensor
        calls = (
            each for each in origin.outwards() if each.function.signature.name == tensor.concrete_function
        )
        return _within(origin, next(calls, None), *parse_ref(tensor.name))

    concrete = objects.concrete_functions[function]
    is_given = [not each.HasField("none_value") for each in leaves(concrete.output_signature)]
    return _Backward(
        library.body(function, f"{node.name}/backward"),
        library,
        is_given,
        list(map(captured, concrete.bound_inputs)),
    )


def _traced(node: Node, origin: Expansion, source: Source, nodes: dict[str, Node]) -> _Backward | None:
    """Of a model in memory. The constants that it reads are added to `nodes`."""
    if not (gradient := private.registered_gradient(node.attr(_SAVED))):
        return None
    specs = [tf.TensorSpec(None, dtype) for dtype in node.attr("T")]
    try:
        concrete = tf.function(lambda *given: gradient(None, *given)).get_concrete_function(*specs)
    except Exception:  # the user's code, which matters only if a gradient is taken
        return _Backward(Graph({}, {}, {}), source.library, [], [None])

    def captured(tensor: tf.Tensor) -> Ref | None:
        if tf.is_symbolic_tensor(tensor):
            names = {op.name for op in tensor.graph.get_operations()}
            call = next((each for each in origin.outwards() if each.nodes.keys() <= names), None)
            for argument, given in zip(call.arguments if call else (), tensor.graph.inputs, strict=False):
                if given is tensor:
                    return _within(origin, call, argument, 0)
            return _within(origin, call, *parse_ref(tensor.name))
        if tensor.dtype != tf.resource:
            name = f"{node.name}/read_{len(nodes)}"
            nodes[name] = constant(name, np.asarray(tensor))
            return name, 0
        held = (name for name, each in source.captures.items() if getattr(each, "handle", each) is tensor)
        return next(((name, 0) for name in held if name in origin.flat.nodes), None)

    graph_def = GraphDef.FromString(concrete.graph.as_graph_def().SerializeToString())
    graph_def.library.function.add().ParseFromString(concrete.function_def.SerializeToString())
    is_given = [each is not None for each in concrete.structured_outputs]
    captures = list(map(captured, concrete.captured_inputs))
    library = Library(graph_def)
    graph = library.body(concrete.function_def.signature.name, f"{node.name}/backward")
    return _Backward(graph, library, is_given, captures)


def _within(origin: Expansion, call: Expansion | None, name: str, index: int) -> Ref | None:
    """A tensor of `call`, which is `origin` or lies round it, as the graph of `origin` has it."""
    if call is None or not (name in call.nodes or name in call.arguments):
        return None
    ref = call.settled((call.nodes[name].name, index) if name in call.nodes else call.arguments[name][0])
    return ref if call.flat is origin.flat else None
