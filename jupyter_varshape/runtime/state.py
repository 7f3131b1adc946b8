"""Which variables a graph only reads, and TensorFlow 1's reference variables as resource variables."""

from dataclasses import replace

from jupyter_varshape.errors import ModelError
from jupyter_varshape.graph.inline import has_effect
from jupyter_varshape.graph.nodes import Graph, Node, Ref, make_node
from jupyter_varshape.graph.prune import assemble

REFERENCE_VARIABLES = frozenset(["VariableV2", "Variable"])
_WRITES = {
    **{f"Assign{kind}": f"Assign{kind}VariableOp" for kind in ["", "Add", "Sub"]},
    **{
        f"Scatter{kind}": f"ResourceScatter{kind}"
        for kind in ["Update", "Add", "Sub", "Mul", "Div", "Min", "Max", "NdUpdate", "NdAdd", "NdSub"]
    },
}
_PASSES = frozenset(["RefIdentity", "RefSwitch", "RefEnter", "RefExit"])


def keeps_state(graph: Graph) -> bool:
    """Whether a call may change what later calls return, or anything outside the model."""
    return any(
        node.op in _WRITES or node.definition is None or (has_effect(node) and _outlasts_call(node))
        for node in graph.all_nodes()
    ) or draws_from_a_seed(graph)


def draws_from_a_seed(graph: Graph) -> bool:
    """The place in such a sequence belongs to the function, so a second function would start it again."""
    return any(
        node.definition and node.definition.stateful and (node.attr("seed") or node.attr("seed2"))
        for node in graph.all_nodes()
    )


def _outlasts_call(node: Node) -> bool:
    return not node.bodies and not node.op.startswith(("Assert", "TensorArray", "Stack"))


def with_resource_variables(graph: Graph) -> Graph:
    """Functions cannot hold references. Here each becomes a handle, read where its value is wanted."""
    dtypes: dict[str, str] = {}  # of the variable, for each node that now gives a handle
    nodes: list[Node] = []

    def value(ref: Ref, reader: str, after: list[str]) -> Ref:
        if ref[0] not in dtypes:
            return ref
        nodes.append(
            replace(make_node(reader, "ReadVariableOp", [ref], dtype=dtypes[ref[0]]), controls=after)
        )
        return reader, 0

    for node in graph.nodes.values():
        name = node.name
        if node.op in REFERENCE_VARIABLES:
            dtypes[name] = node.attr("dtype")
            names = {attr: node.attr(attr) for attr in ("container", "shared_name")}
            node = make_node(name, "VarHandleOp", dtype=dtypes[name], **names)
        elif any(source in dtypes for source, _ in node.inputs):
            kept = int(_takes_reference(node))
            inputs = [
                ref if place < kept else value(ref, f"{name}/read_{place}", list(node.controls))
                for place, ref in enumerate(node.inputs)
            ]
            node = replace(node, inputs=inputs)
            if kept:
                *writes, node = _on_handle(node)
                nodes += writes
                if node.op != "VarIsInitializedOp":
                    dtypes[name] = dtypes[inputs[0][0]]
        nodes.append(node)
    if not dtypes:
        return graph
    outputs = {
        key: value(ref, f"{ref[0]}/result_{place}", [])
        for place, (key, ref) in enumerate(graph.outputs.items())
    }
    return assemble({node.name: node for node in nodes}, graph.inputs, outputs, graph.effects)


def _takes_reference(node: Node) -> bool:
    return node.op in _WRITES or node.op.startswith(
        ("Ref", "Apply", "SparseApply", "CountUpTo", "IsVariableInitialized")
    )


def _on_handle(node: Node) -> list[Node]:
    """The nodes that do the same to a handle. The last takes the node's place."""
    if node.op in _PASSES:
        attrs = {name: node.attr(name) for name in node.proto.attr if name[0] != "_"} | {"T": "resource"}
        return [replace(make_node(node.name, node.op[3:], node.inputs, **attrs), controls=node.controls)]
    if node.op == "IsVariableInitialized":
        return [replace(make_node(node.name, "VarIsInitializedOp", node.inputs), controls=node.controls)]
    if node.op not in _WRITES:
        raise ModelError(
            f"{node.name} ({node.op}) uses a TensorFlow 1 reference variable in a way that functions cannot. "
            "Choose a signature for inference, or save the model with resource variables."
        )
    attrs = {"T" if "Nd" in node.op else "dtype": node.attr("T")}
    if "Scatter" in node.op:
        attrs["Tindices"] = node.attr("Tindices")
    write = make_node(f"{node.name}/write", _WRITES[node.op], node.inputs, **attrs)
    written = make_node(node.name, "Identity", node.inputs[:1], T="resource")
    return [replace(write, controls=node.controls), replace(written, controls=[write.name])]


def only_read(graph: Graph) -> dict[str, list[Node]]:
    """The variables that nothing touches but plain reads, with those reads."""
    consumers = graph.consumers()
    handles = [node for node in graph.nodes.values() if node.op == "VarHandleOp"]
    touched = [node for node in handles if any(user.op != "ReadVariableOp" for user in consumers[node.name])]
    excluded = set(map(identity_of, touched))
    return {node.name: consumers[node.name] for node in handles if identity_of(node) not in excluded}


def identity_of(holder: Node) -> tuple[str, str, str]:
    """Nodes that agree in this stand for one variable or table."""
    return holder.op, holder.attr("container"), holder.attr("shared_name") or holder.name
