"""A flat graph of plain nodes. Nodes are shared between graphs, so nothing changes one once it is read."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from jupyter_varshape.errors import ModelError
from jupyter_varshape.graph.op_defs import BUILT_IN, Definition
from jupyter_varshape.graph.protos import NodeDef
from jupyter_varshape.graph.values import DTYPE_NAMES, read_attr, write_attr

if TYPE_CHECKING:
    from jupyter_varshape.graph.inline import Expansion

Ref: TypeAlias = tuple[str, int]  # a node's name, and which of its outputs


@dataclass(slots=True, eq=False, repr=False)
class Node:
    name: str
    op: str
    inputs: Sequence[Ref]
    proto: Any  # for its attributes alone
    definition: Definition | None
    controls: Sequence[str] = ()
    bodies: Mapping[str, list[Graph]] | None = None  # the functions of While, If and Case, by attribute
    origin: Expansion | None = None  # the call that it was inlined from

    def attr(self, name: str, default: Any = None) -> Any:
        definition = self.definition
        if (attr := self.proto.attr.get(name)) is not None:
            field = attr.WhichOneof("value")
            if not definition or definition.fields.get(name, field) == field:
                return read_attr(attr, field)
        elif not definition or name not in definition.fields:
            return default
        elif name in definition.defaults:
            found = definition.defaults[name]
            return default if found is None else found
        raise self._damaged(name)

    @property
    def channels_first(self) -> bool:
        return str(self.attr("data_format", "")).startswith("NC")

    def _damaged(self, attr: str) -> ModelError:
        return ModelError(
            f"The graph is damaged: the attribute {attr!r} of {self.name} is not valid. Save it again."
        )

    def outputs(self) -> list[tuple[str, int, str]]:
        """For each output: the argument that it belongs to, its place there, and its dtype."""
        found = []
        for arg in self.definition.outputs if self.definition else ():
            if arg.type_list_attr:
                dtypes = self.attr(arg.type_list_attr, [])
            else:
                dtype = self.attr(arg.type_attr) if arg.type_attr else DTYPE_NAMES[arg.type]
                dtypes = [dtype] * min(self.attr(arg.number_attr, 0) if arg.number_attr else 1, MAX_OUTPUTS)
            found += [(arg.name, place, dtype) for place, dtype in enumerate(dtypes)]
        return found

    def dtype(self, index: int = 0) -> str:
        first = self.definition.outputs[0] if self.definition and self.definition.outputs else None
        if first and not index and first.type_attr and not first.number_attr:
            return self.attr(first.type_attr)  # type: ignore[no-any-return]
        outputs = self.outputs()
        return outputs[index][2] if index < len(outputs) else "unknown"

    def changed(self, inputs: Sequence[Ref] | None = None, **attrs: Any) -> Node:
        """A copy with other inputs or attributes."""
        proto = self.proto
        if attrs:
            assert self.definition
            proto = NodeDef(attr=self.proto.attr)
            for name, value in attrs.items():
                if name not in self.definition.kinds:
                    raise self._damaged(name)
                proto.attr[name].CopyFrom(write_attr(self.definition.kinds[name], value))
        return replace(self, inputs=self.inputs if inputs is None else inputs, proto=proto)

    def __repr__(self) -> str:
        return f"{self.name} = {self.op}({', '.join(f'{name}:{index}' for name, index in self.inputs)})"


MAX_OUTPUTS = 100_000


def make_node(name: str, op: str, inputs: Iterable[Ref] = (), /, **attrs: Any) -> Node:
    return Node(name, op, list(inputs), NodeDef(), BUILT_IN[op]).changed(**attrs)


def constant(name: str, array: np.ndarray) -> Node:
    dtype = "string" if array.dtype.kind in "OS" else array.dtype.name
    return make_node(name, "Const", value=array, dtype=dtype)


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """Each node comes after its inputs, but for the back edges of TensorFlow 1 loops."""

    nodes: dict[str, Node]
    inputs: dict[str, str]  # the signature's name for it -> a Placeholder
    outputs: dict[str, Ref]
    effects: Sequence[str] = field(default=())  # nodes that run for what they do: assignments, assertions

    def dtype(self, ref: Ref) -> str:
        return self.nodes[ref[0]].dtype(ref[1])

    def all_nodes(self) -> Iterator[Node]:
        """The nodes of loop and branch bodies too."""
        for node in self.nodes.values():
            yield node
            for bodies in (node.bodies or {}).values():
                for body in bodies:
                    yield from body.all_nodes()

    def consumers(self) -> dict[str, list[Node]]:
        return consumers_among(self.nodes)

    def unused(self, name: str) -> str:
        """`name`, or one like it, that no node has."""
        while name in self.nodes:
            name += "_"
        return name

    def downstream(self, names: Iterable[str]) -> set[str]:
        """These nodes, and all that take anything from them."""
        found = set(names)
        for node in self.nodes.values():
            for name, _ in node.inputs:
                if name in found:
                    found.add(node.name)
                    break
        return found


def consumers_among(nodes: Mapping[str, Node]) -> dict[str, list[Node]]:
    found: dict[str, list[Node]] = {name: [] for name in nodes}
    for node in nodes.values():
        for name, _ in node.inputs:
            found[name].append(node)
    return found
