"""What proposers leave for the ops that come later in the same walk."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from jupyter_varshape.graph.nodes import Node, Ref
from jupyter_varshape.rules.tensor import Shape, Tensor
from jupyter_varshape.symbolic.expr import Dim


@dataclass
class Clues:
    # For a size, what each Reshape merged into it.
    merges: dict[Dim, dict[str, Shape]] = field(default_factory=dict)
    # The sizes that count the windows that an axis was cut into.
    window_counts: set[Dim] = field(default_factory=set)
    # For a concat, the tensor that it repeats, with its shape and the axis.
    repeated: dict[Node, tuple[Ref, Shape, int]] = field(default_factory=dict)
    # The indices that were taken of a tensor's axis.
    picked: dict[tuple[Ref, int], set[int]] = field(default_factory=dict)
    # How many elements each Sum adds up.
    counts: dict[str, Dim] = field(default_factory=dict)
    # For a BatchToSpace, what its SpaceToBatch has added.
    crops: dict[Node, list[Dim]] = field(default_factory=dict)
    # For each kind of pooling window, the saved sizes of the maps that it is used on.
    pooled: dict[Hashable, set[Shape]] = field(default_factory=dict)
    # The shape of each tensor so far.
    shapes: dict[Ref, Shape] = field(default_factory=dict)
    # For a node, the constants in its result that follow the size and have no formula.
    stale: dict[str, set[Node]] = field(default_factory=dict)
    # For each node of a loop's test, the loop's inputs.
    loop_tests: dict[Node, Sequence[Tensor]] = field(default_factory=dict)
