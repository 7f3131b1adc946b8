"""A flat graph as a GraphDef again, free of what tied it to one size, one device or XLA."""

from typing import Any
from uuid import uuid4

from jupyter_varshape.graph.inline import Library
from jupyter_varshape.graph.nodes import Graph, Node, Ref
from jupyter_varshape.graph.protos import GraphDef
from jupyter_varshape.graph.values import DTYPE_CODES, write_attr

GRADIENT = "_registered_gradient"  # an attribute: the name of a gradient that this process has for the node
ON_GPU = "on_gpu"  # among the bodies of a call: what TensorFlow runs in its place on a GPU


def emit(graph: Graph, library: Library) -> bytes:
    """Nodes keep their names. The caller sees to it that `graph.effects` run."""
    emitted = GraphDef(versions=library.graph_def.versions)
    for node in graph.nodes.values():
        _write(node, emitted.node.add(), [f"{name}:{index}" for name, index in node.inputs], emitted)
    _copy_functions(emitted, library)
    return emitted.SerializeToString()  # type: ignore[no-any-return]


def _copy_functions(emitted: Any, library: Library) -> None:
    """Those that were not inlined, such as a dataset's."""
    names: dict[str, str] = {}
    pending = [*emitted.node, *(proto for each in emitted.library.function for proto in each.node_def)]

    def copied(name: str) -> str:
        if name in library.functions and name not in names:
            function = emitted.library.function.add()
            function.CopyFrom(library.functions[name])
            names[name] = function.signature.name = _new_name()
            pending.extend(function.node_def)
        return names.get(name, name)

    while pending:
        proto = pending.pop()
        proto.op, proto.device = copied(proto.op), ""
        for attr in proto.attr.values():
            for called in attr.func, *attr.list.func:
                if called.name:
                    called.name = copied(called.name)


def _new_name() -> str:
    """TensorFlow keeps functions by name for the whole process."""
    return f"function_{uuid4().hex}"


def _write(node: Node, proto: Any, inputs: list[str], emitted: Any) -> None:
    proto.name, proto.op = node.name, node.op
    proto.input.extend([*inputs, *(f"^{name}" for name in node.controls)])
    for name, attr in node.proto.attr.items():
        if name[:1] != "_" or name == "_lower_using_switch_merge":
            proto.attr[name].CopyFrom(attr)
    if GRADIENT in node.proto.attr:
        proto.attr["_gradient_op_type"].CopyFrom(node.proto.attr[GRADIENT])
    if node.bodies and ON_GPU in node.bodies:
        interface = _new_name()
        _write_function(node.bodies[ON_GPU][0], emitted, api_implements=interface, api_preferred_device="GPU")
        usual = _write_function(
            node.bodies["f"][0], emitted, api_implements=interface, api_preferred_device="CPU"
        )
        proto.attr["f"].func.name = usual
        return
    for name, bodies in (node.bodies or {}).items():
        names = [_write_function(body, emitted) for body in bodies]
        listed = proto.attr[name].HasField("list")
        proto.attr[name].CopyFrom(write_attr("list(func)", names) if listed else write_attr("func", names[0]))
    if node.bodies:
        # Told nothing, TensorFlow takes a loop's results to have the shapes that they started with.
        saved = node.attr("output_shapes") or [None] * len(node.outputs())
        ranks = [shape and (None,) * len(shape) for shape in saved]
        proto.attr["output_shapes"].CopyFrom(write_attr("list(shape)", ranks))


def _write_function(body: Graph, emitted: Any, **attrs: str) -> str:
    function = emitted.library.function.add(signature={"name": _new_name()})
    for name, text in attrs.items():
        function.attr[name].s = text.encode()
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
