"""What each op returns and its default attributes. Frozen graphs and many SavedModels do not say."""

from functools import cache, cached_property
from pathlib import Path
from typing import Any

from jupyter_varshape.graph.protos import OpList
from jupyter_varshape.graph.values import field_for, read_attr

REGISTRY_FILE = Path(__file__).with_name("op_defs.pb")


class Definition:
    def __init__(self, proto: Any) -> None:
        self.proto = proto
        self.stateful: bool = proto.is_stateful
        self.outputs = list(proto.output_arg)
        self.first_output = f"{self.outputs[0].name}:0" if self.outputs else None  # as a function names it

    @cached_property
    def defaults(self) -> dict[str, Any]:
        given = (attr for attr in self.proto.attr if attr.HasField("default_value"))
        return {a.name: read_attr(a.default_value, a.default_value.WhichOneof("value")) for a in given}

    @cached_property
    def fields(self) -> dict[str, str]:
        return {name: field_for(kind) for name, kind in self.kinds.items()}

    @cached_property
    def kinds(self) -> dict[str, str]:
        return {attr.name: attr.type for attr in self.proto.attr}


class Definitions(dict[str, Definition | None]):
    """TensorFlow's own ops, and those that a model's file describes. None for any other."""

    def __init__(self, described: Any = ()) -> None:
        self._protos = {op.name: op for op in described}

    def __missing__(self, op: str) -> Definition | None:
        proto = _registry().get(op) or self._protos.get(op)
        found = self[op] = proto and Definition(proto)
        return found


@cache
def _registry() -> dict[str, Any]:
    return {op.name: op for op in OpList.FromString(REGISTRY_FILE.read_bytes()).op}


BUILT_IN = Definitions()
