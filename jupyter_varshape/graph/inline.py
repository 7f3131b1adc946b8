"""A GraphDef and its function library as one flat graph."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from jupyter_varshape.errors import ModelError
from jupyter_varshape.graph.nodes import Graph, Node, Ref, make_node
from jupyter_varshape.graph.op_defs import Definition, Definitions
from jupyter_varshape.graph.protos import NodeDef
from jupyter_varshape.graph.prune import assemble
from jupyter_varshape.graph.values import DTYPE_NAMES

MAX_NODES = 1_000_000
MAX_NESTING = 64
_CALLS = frozenset(["PartitionedCall", "StatefulPartitionedCall"])
_BODIES = {
    **dict.fromkeys(["While", "StatelessWhile"], ("cond", "body")),
    **dict.fromkeys(["If", "StatelessIf"], ("then_branch", "else_branch")),
    **dict.fromkeys(["Case", "StatelessCase"], ("branches",)),
}
_ONLY_READ = frozenset(
    "ReadVariableOp ResourceGather ResourceGatherNd VarHandleOp VariableV2 Variable VariableShape "
    "HashTableV2 MutableHashTableV2 LookupTableFindV2 LookupTableSizeV2 RandomUniform RandomUniformInt "
    "RandomStandardNormal TruncatedNormal CudnnRNN CudnnRNNV2 CudnnRNNV3".split()
)


def has_effect(node: Node) -> bool:
    if node.bodies:
        return any(
            has_effect(inner) for each in node.bodies.values() for b in each for inner in b.nodes.values()
        )
    return node.op not in _ONLY_READ and (node.definition is None or node.definition.stateful)


def parse_ref(text: str) -> Ref:
    name, _, index = text.partition(":")
    return name, int(index) if index.isdecimal() else 0


class Library:
    """A file's functions and op definitions."""

    def __init__(self, graph_def: Any, described_ops: Any = ()) -> None:
        self.graph_def = graph_def
        self.functions = {function.signature.name: function for function in graph_def.library.function}
        self.definitions = Definitions(described_ops)
        self.protos = {proto.name: proto for proto in graph_def.node}
        self._sizes: dict[str, int] = {}

    def function(self, name: str) -> Any:
        if name not in self.functions:
            raise ModelError(
                f"The graph is damaged: it calls a function {name!r} that it lacks. Save it again."
            )
        return self.functions[name]

    @cached_property
    def largest_function(self) -> int:
        return max(map(self._inlined_size, self.functions), default=0)

    def _inlined_size(self, name: str, depth: int = 0) -> int:
        """How many nodes a call of a function comes to."""
        if name not in self._sizes and name in self.functions and depth < MAX_NESTING:
            self._sizes[name] = 0
            protos = self.functions[name].node_def
            called = [p.attr["f"].func.name if p.op in _CALLS else p.op for p in protos]
            self._sizes[name] = len(protos) + sum(self._inlined_size(each, depth + 1) for each in called)
        return self._sizes.get(name, 0)

    def body(self, name: str, scope: str) -> Graph:
        """A function as a graph of its own."""
        return _Flattening(self, [0], 0).body(self.function(name), scope, None)

    def flatten(
        self, inputs: Mapping[str, Node], outputs: Mapping[str, Ref], effects: Iterable[str] = ()
    ) -> Graph:
        """What `outputs` and `effects` need. `inputs` has a Placeholder for each tensor name that is fed."""
        fed = {parse_ref(tensor): placeholder for tensor, placeholder in inputs.items()}
        flat = _Flattening(self, [0], 0)
        flat.nodes.update((placeholder.name, placeholder) for placeholder in fed.values())
        flat.taken.update(flat.nodes)
        flat.aliases.update((ref, (node.name, 0)) for ref, node in fed.items() if ref != (node.name, 0))
        found: dict[str, Node] = {}
        pending = [*effects, *(ref[0] for ref in outputs.values() if ref not in fed)]
        while pending:
            name = pending.pop()
            if name not in found and name not in flat.nodes and (proto := self.protos.get(name)):
                op = proto.op
                node = found[name] = Node(name, op, [], proto, self.definitions[op])
                if texts := proto.input[:]:
                    node.inputs = [parse_ref(text) for text in texts if text[:1] != "^"]
                    node.controls = [text[1:] for text in texts if text[:1] == "^"]
                    pending += [*(ref[0] for ref in node.inputs if ref not in fed), *node.controls]
        flat.add([found[name] for name in self.protos if name in found])
        return flat.graph({node.name: node.name for node in fed.values()}, outputs, effects)


class Expansion:
    """One call of a function, with the nodes that stand for it. `outer` is the call that made this one."""

    def __init__(self, flat: _Flattening, function: Any, outer: Expansion | None) -> None:
        self.flat, self.function, self.outer = flat, function, outer
        self.arguments: dict[str, Sequence[Ref]] = {}
        self.nodes: dict[str, Node] = {}  # by their names in the function

    def outwards(self) -> Iterator[Expansion]:
        yield self
        yield from self.outer.outwards() if self.outer else ()

    def tensors(self, text: str) -> Sequence[Ref]:
        """Of an argument or a `node:output`: all, or the one that a last `:index` picks."""
        if text in self.arguments:
            return self.arguments[text]
        name, _, rest = text.partition(":")
        if rest.isdecimal():
            return [self.arguments[name][int(rest)]]
        node = self.nodes[name]
        if node.definition and rest == node.definition.first_output:
            return [(node.name, 0)]
        output, *parts = rest.split(":")
        if parts and node.definition and len(node.definition.outputs) == 1:
            return [(node.name, int(parts[0]))]
        if function := not node.definition and self.flat.library.functions.get(node.op):
            node = replace(node, definition=Definition(function.signature))
        if not node.definition:
            return [(node.name, int(parts[0]) if parts else 0)]
        refs = [(node.name, index) for index, each in enumerate(node.outputs()) if each[0] == output]
        if not refs and not any(each.name == output for each in node.definition.outputs):
            raise KeyError(text)
        return [refs[int(parts[0])]] if parts else refs

    def results(self) -> list[Ref]:
        returned = (self.function.ret.get(arg.name, "") for arg in self.function.signature.output_arg)
        return [ref for text in returned for ref in self.tensors(text)]

    def settled(self, ref: Ref) -> Ref:
        """The tensor in the flat graph, where a call's results are those of its function's nodes."""
        while ref in self.flat.aliases:
            ref = self.flat.aliases[ref]
        return ref


def _length(argument: Any, attrs: Any) -> int:
    """How many tensors a function's argument is."""
    if argument.number_attr:
        return int(attrs[argument.number_attr].i)
    return len(attrs[argument.type_list_attr].list.type) if argument.type_list_attr else 1


def _instance(proto: Any, attrs: Any) -> Any:
    """The node with the call's attributes in the place of those that its function leaves open."""
    given = {name: attrs[attr.placeholder] if attr.placeholder else attr for name, attr in proto.attr.items()}
    return NodeDef(name=proto.name, op=proto.op, input=proto.input, attr=given)


class _Flattening:
    def __init__(self, library: Library, count: list[int], depth: int) -> None:
        self.library, self.count, self.depth = library, count, depth
        self.nodes: dict[str, Node] = {}
        self.aliases: dict[Ref, Ref] = {}
        self.taken: set[str] = set()
        self.effects: list[str] = []
        self.waiting: list[Node] = []

    def add(self, nodes: list[Node]) -> None:
        self.count[0] += len(nodes) + 1
        # Calls that multiply at each level are seen through, long before the nodes are made.
        is_large = self.count[0] > MAX_NODES // 20
        if self.count[0] > MAX_NODES or (is_large and self.library.largest_function > MAX_NODES):
            raise ModelError(f"The graph has over {MAX_NODES:,} nodes once its calls are inlined: the limit.")
        self.taken.update([node.name for node in nodes])
        for node in nodes:
            if node.op in _CALLS or (node.definition is None and node.op in self.library.functions):
                node = self._inline(node)
            elif node.op in _BODIES:
                node.bodies = {attr: self._bodies(node, attr) for attr in _BODIES[node.op]}
            self.nodes[node.name] = node
            if node.controls:
                self.waiting.append(node)

    def graph(self, inputs: dict[str, str], outputs: Mapping[str, Ref], effects: Iterable[str]) -> Graph:
        # Waiting for a read matters only if something writes. Without those edges, a cut graph is small.
        effectful = [name for name in self.effects if name in self.nodes and has_effect(self.nodes[name])]
        if all(self.nodes[name].op == "Assert" for name in effectful):
            for node in self.waiting:
                node.controls = [name for name in node.controls if not self._is_idle(name)]
        return assemble(self.nodes, inputs, outputs, [*effects, *effectful], self.aliases)

    def _is_idle(self, name: str) -> bool:
        node = self.nodes.get(name)
        if node is None or node.op == "NoOp":
            return node is not None and not node.controls
        return node.op in _ONLY_READ or (node.bodies is not None and not has_effect(node))

    def _inline(self, call: Node) -> Node:
        """Adds the called function's nodes, and gives a node that waits for its effects."""
        function = self.library.function(call.attr("f") if call.op in _CALLS else call.op)
        scope = call.name[: call.name.rfind("/") + 1]
        attrs = call.proto.attr["f"].func.attr if call.op in _CALLS else call.proto.attr
        results, effects = self._expand(function, scope, replace(call, proto=NodeDef(attr=attrs)))
        self.aliases.update(((call.name, index), ref) for index, ref in enumerate(results))
        done = make_node(call.name, "NoOp")
        done.controls = [*effects, *call.controls]
        return done

    def _bodies(self, node: Node, attr: str) -> list[Graph]:
        names = node.attr(attr)
        return [
            _Flattening(self.library, self.count, self.depth).body(function, node.name, node.origin)
            for function in map(self.library.function, names if isinstance(names, list) else [names])
        ]

    def body(self, function: Any, scope: str, origin: Expansion | None) -> Graph:
        arguments = function.signature.input_arg
        inputs = {arg.name: f"{scope}/{arg.name}" for arg in arguments}
        dtypes = [DTYPE_NAMES.get(arg.type, "invalid") for arg in arguments]
        self.add(
            [
                make_node(name, "Placeholder", dtype=each)
                for name, each in zip(inputs.values(), dtypes, strict=False)
            ]
        )
        call = Node(scope, "", [(name, 0) for name in inputs.values()], NodeDef(), None, origin=origin)
        results, _ = self._expand(function, f"{scope}/", call)
        return self.graph(inputs, {f"output_{i}": ref for i, ref in enumerate(results)}, ())

    def _expand(self, function: Any, scope: str, call: Node) -> tuple[list[Ref], list[str]]:
        """The attributes of `call` are those for the function."""
        signature, protos, after = function.signature, function.node_def, call.controls
        if self.depth >= MAX_NESTING:
            raise ModelError(
                f"{signature.name} calls itself, or calls nest over {MAX_NESTING} deep: the limit."
            )
        attrs = {each.name: each.default_value for each in signature.attr} | dict(call.proto.attr)
        expansion, start = Expansion(self, function, call.origin), 0
        arguments, local, tensors = expansion.arguments, expansion.nodes, expansion.tensors
        definitions, taken = self.library.definitions, self.taken
        try:
            for arg in signature.input_arg:
                arguments[arg.name] = call.inputs[start : (start := start + _length(arg, attrs))]
            if start != len(call.inputs):
                raise ValueError("a call does not fit it")
            for proto in [_instance(proto, attrs) for proto in protos] if signature.attr else protos:
                name, op = proto.name, proto.op
                unique = scope + name
                if unique in taken:
                    unique = f"{unique}__{self.count[0]}"
                local[name] = Node(unique, op, (), proto, definitions[op], (), None, expansion)
            for node in local.values():
                if texts := node.proto.input[:]:
                    if texts[-1][0] == "^":
                        waits = [text[1:] for text in texts if text[0] == "^"]
                        node.controls = [
                            arguments[name][0][0] if name in arguments else local[name].name for name in waits
                        ]
                        del texts[-len(waits) :]
                    inputs: list[Ref] = []
                    for text in texts:
                        inputs += arguments[text] if text in arguments else tensors(text)
                    node.inputs = inputs
                if after and (not node.inputs or node.definition is None or node.definition.stateful):
                    node.controls = [*node.controls, *after]
            results = expansion.results()
            effects = [local[name].name for name in sorted(function.control_ret.values())]
        except (KeyError, ValueError, IndexError) as error:
            raise ModelError(f"The graph is damaged in {signature.name} ({error}). Save it again.") from None
        self.depth += 1
        self.add(list(local.values()))
        self.depth -= 1
        self.effects += [name for name in effects if self.nodes[name].op != "NoOp"]
        return results, effects
