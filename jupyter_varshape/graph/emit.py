"""A flat graph as a GraphDef again, free of what tied it to one size, one device or XLA."""

from collections.abc import Iterator
from typing import Any
from uuid import uuid4

from jupyter_varshape.graph.inline import Library
from jupyter_varshape.graph.nodes import Graph, Node, Ref
from jupyter_varshape.graph.protos import GraphDef
from jupyter_varshape.graph.values import DTYPE_CODES, write_attr


def emit(graph: Graph, library: Library) -> bytes:
    """Nodes keep their names. The caller sees to it that `graph.effects` run."""
    emitted = GraphDef(versions=library.graph_def.versions)
    for node in graph.nodes.values():
        _write(node, emitted.node.add(), [f"{name}:{index}" for name, index in node.inputs], emitted)
    pending = [name for node in graph.all_nodes() if not node.bodies for name in _functions(node.proto)]
    copied = set()
    while pending:
        if (name := pending.pop()) in library.functions and name not in copied:
            copied.add(name)
            emitted.library.function.append(library.functions[name])
            pending += [inner for proto in library.functions[name].node_def for inner in _functions(proto)]
    return emitted.SerializeToString()  # type: ignore[no-any-return]


def _functions(proto: Any) -> Iterator[str]:
    if "f" in proto.attr or proto.op.endswith(("Dataset", "While", "If", "Case")):
        for attr in proto.attr.values():
            yield from (function.name for function in (attr.func, *attr.list.func))
    yield proto.op


def _write(node: Node, proto: Any, inputs: list[str], emitted: Any) -> None:
    proto.name, proto.op = node.name, node.op
    proto.input.extend([*inputs, *(f"^{name}" for name in node.controls)])
    for name, attr in node.proto.attr.items():
        if name[:1] != "_" or name == "_lower_using_switch_merge":
            proto.attr[name].CopyFrom(attr)
    for name, bodies in (node.bodies or {}).items():
        names = [_write_function(body, emitted) for body in bodies]
        listed = proto.attr[name].HasField("list")
        proto.attr[name].CopyFrom(write_attr("list(func)", names) if listed else write_attr("func", names[0]))
    if node.bodies:
        # Told nothing, TensorFlow takes a loop's results to have the shapes that they started with.
        saved = node.attr("output_shapes") or [None] * len(node.outputs())
        ranks = [shape and (None,) * len(shape) for shape in saved]
        proto.attr["output_shapes"].CopyFrom(write_attr("list(shape)", ranks))


def _write_function(body: Graph, emitted: Any) -> str:
    # TensorFlow keeps functions by name for the whole process.
    function = emitted.library.function.add(signature={"name": f"body_{uuid4().hex}"})
    arguments = {name: f"argument_{place}" for place, name in enumerate(body.inputs.values())}

    def tensor(ref: Ref) -> str:
        if ref[0] in arguments:
            return arguments[ref[0]]
        argument, place, _ = body.nodes[ref[0]].outputs()[ref[1]]
        return f"{ref[0]}:{argument}:{place}"

    for name, argument in arguments.items():
        function.signature.input_arg.add(name=argument, type=DTYPE_CODES[body.dtype((name, 0))])
    for node in body.nodes.values():
        if node.name not in arguments:
            proto = function.node_def.add()
            _write(node, proto, [tensor(ref) for ref in node.inputs], emitted)
            proto.input[:] = [
                f"^{arguments[t[1:]]}" if t[0] == "^" and t[1:] in arguments else t for t in proto.input
            ]
            function.signature.is_stateful |= node.definition is None or node.definition.stateful
    for key, ref in body.outputs.items():
        function.signature.output_arg.add(name=key, type=DTYPE_CODES[body.dtype(ref)])
        function.ret[key] = tensor(ref)
    for place, name in enumerate(body.effects):
        function.signature.control_output.append(f"effect_{place}")
        function.control_ret[f"effect_{place}"] = name
    return function.signature.name  # type: ignore[no-any-return]
