"""Calls with a form of their own for a GPU, among which TensorFlow chooses once it has placed them.

That is how the recurrent layers of Keras 2 reach cuDNN. Inlining leaves only their loop.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from jupyter_varshape.graph.emit import ON_GPU
from jupyter_varshape.graph.inline import Expansion, Library
from jupyter_varshape.graph.nodes import Graph, Node, Ref, make_node
from jupyter_varshape.graph.prune import assemble, edited


def _call(name: str, inputs: Sequence[Ref], usual: Graph, on_gpu: Graph) -> Node:
    taken = [usual.dtype((each, 0)) for each in usual.inputs.values()]
    given = list(map(usual.dtype, usual.outputs.values()))
    call = make_node(name, "StatefulPartitionedCall", inputs, Tin=taken, Tout=given)
    return replace(call, bodies={"f": [usual], ON_GPU: [on_gpu]})


def by_device(usual: Graph, on_gpu: Graph, given: Collection[str]) -> Graph:
    """One call of either, whole: TensorFlow fuses nothing across its edge. `given` nodes stay outside it."""
    outside = {
        name: node for name, node in on_gpu.nodes.items() if name in given or name in on_gpu.inputs.values()
    }
    arguments = {name: make_node(name, "Placeholder", dtype=node.dtype()) for name, node in outside.items()}

    def body(graph: Graph) -> Graph:
        outputs = {f"output_{place}": ref for place, ref in enumerate(graph.outputs.values())}
        return assemble(graph.nodes | arguments, {name: name for name in arguments}, outputs, graph.effects)

    call = _call(on_gpu.unused("by_device"), [(name, 0) for name in outside], body(usual), body(on_gpu))
    outputs = {key: (call.name, place) for place, key in enumerate(on_gpu.outputs)}
    return Graph(outside | {call.name: call}, on_gpu.inputs, outputs, [call.name])


def with_gpu_forms(graph: Graph, saved: Graph, library: Library) -> Graph:
    """`graph` is a rewrite of `saved`. Where it has altered a call's nodes, the GPU's form is out of date."""
    inlined: dict[Expansion, list[Node]] = defaultdict(list)
    for node in saved.nodes.values():
        for expansion in node.origin.outwards() if node.origin and node.name in graph.nodes else ():
            inlined[expansion].append(node)
    calls: list[Node] = []
    aliases: dict[Ref, Ref] = {}
    for expansion, nodes in inlined.items():
        if not (on_gpu := _gpu_form(expansion, library)):
            continue
        inputs = [expansion.settled(ref) for refs in expansion.arguments.values() for ref in refs]
        is_whole = all(name in graph.nodes for name, _ in inputs)
        if is_whole and all(_is_same(node, graph.nodes[node.name]) for node in nodes):
            name = graph.unused(f"{nodes[-1].name}/call")
            forms = (library.body(each, name) for each in (expansion.function.signature.name, on_gpu))
            calls.append(_call(name, inputs, *forms))
            aliases |= {
                expansion.settled(ref): (name, place) for place, ref in enumerate(expansion.results())
            }
    return edited(graph, calls, aliases) if calls else graph


def _gpu_form(expansion: Expansion, library: Library) -> str | None:
    if "api_implements" not in expansion.function.attr or expansion.function.control_ret:
        return None
    for name, function in library.functions.items():
        attrs = {key: attr.s for key, attr in function.attr.items()}
        if (
            attrs.get("api_implements") == expansion.function.attr["api_implements"].s
            and attrs.get("api_preferred_device") == b"GPU"
            and attrs.keys().isdisjoint(["forward_function_name", "backward_function_name"])
        ):
            return str(name)
    return None


def _is_same(saved: Node, node: Node) -> bool:
    return node.proto is saved.proto and [*node.inputs] == [*saved.inputs] and node.bodies == saved.bodies
