"""What keeps calls from sharing a trace: the line, why, and how to rewrite it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from jupyter_varshape.retracing.body.values import Freedom
from jupyter_varshape.retracing.callsite import Line

# Some freedoms; or every one that may decide a shape; or any second use of a trace.
Blocked = frozenset[Freedom] | Literal["sizes", "all"]


@dataclass(frozen=True)
class Obstacle:
    line: Line
    words: str  # they follow the line's place
    blocked: Blocked

    def blocks(self, freedom: Freedom) -> bool:
        return self.blocked == "all" or (not isinstance(self.blocked, str) and freedom in self.blocked)


def static_shape(tensor: str, axes: Sequence[object]) -> str:
    reads = ", ".join(f"tf.shape({tensor})[{axis}]" for axis in axes or ["i"])
    return (
        f"needs the static shape of {tensor}, where a shared trace may have None. Read {reads} instead. "
        "An `if` on that becomes a tf.cond, so both of its branches must be valid at every size."
    )


def python_number(name: str, use: str) -> str:
    return f"needs {name} as a Python number. {use}"


def in_arithmetic(source: str) -> str:
    return (
        f"A tensor would round {source} differently, or have the wrong dtype. Compute it before the call and "
        "pass the result, or tf.cast the number to the dtype that it meets."
    )


def in_call(callee: str) -> str:
    return (
        f"{callee} is not known to take a tensor there. Keep to a few values, each of which traces once, "
        "or use an op that takes a tensor."
    )


def unknown_code(source: str) -> str:
    return (
        f"uses {source}, which is not known to do the same in a shared trace: it may read a static shape, "
        "or give something new at each trace. Move it out of the function and pass its result, or write it "
        "with TensorFlow's ops."
    )


def changed_value(name: str) -> str:
    return (
        f"reads {name}, which changed between traces, and a shared trace would keep the first. "
        "Make it an argument or a tf.Variable."
    )


IN_RANGE = (
    "Loop over tf.range in place of range. If a shape changes in the loop, declare that with "
    "tf.autograph.experimental.set_loop_options(shape_invariants=...)."
)
IN_CONDITION = "Choose with tf.where or tf.cond, or decide before the call and pass a bool."
IN_INDEX = "Index a tensor with it, not a Python sequence: tf.stack the items first."
ELSEWHERE = "Use it only beside a tensor, as in `x * number`, or pass it as a tensor yourself."
CHANGES_STATE = (
    "changes Python state, which happens once for each trace. Keep the state in a tf.Variable, or move "
    "the line out of the function."
)
RANDOM = (
    "draws from a random stream that begins again with each trace, so a shared trace would draw other "
    "numbers. Use tf.random.stateless_normal or stateless_uniform, with the seed as an argument."
)
NESTED = (
    "calls another tf.function, whose trace with an open shape would serve its other callers too. Call its "
    ".python_function, or give it an input_signature."
)
SQUEEZE = "needs the static shape to tell which axes go. Give tf.squeeze its `axis`."
UNDER_XLA = "runs under XLA, which needs every size as it compiles. Pad to a few fixed sizes."
UNREADABLE = "runs code whose source cannot be followed. Define it with def, in a cell or a file."
