"""Recurrent layers that run as one op: the block LSTM, and cuDNN's, which Keras uses where it finds a GPU."""

from jupyter_varshape.rules.bounds import require_lengths
from jupyter_varshape.rules.maps import SAME, Across, AxisMap, Reduced, Same, kept
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import Result, shape_rule
from jupyter_varshape.rules.tensor import Shape, Tensor
from jupyter_varshape.symbolic.conditions import equal
from jupyter_varshape.symbolic.expr import Dim

_FEATURES = "it gets {0} features, and has weights for {1}"
_GATES = {"rnn_relu": 1, "rnn_tanh": 1, "gru": 3, "lstm": 4}


@shape_rule("BlockLSTM BlockLSTMV2")
def block_lstm(op: Op) -> Result:
    steps, n, features = op.input(1).with_rank(3)
    rows, gates = op.input(4).with_rank(2)
    op.require_at_least(steps, op.input(0).integer())
    for state in op.inputs[2:4]:
        op.require_same_shape((n, gates // 4), state.shape)
    op.require_equal(features, rows - gates // 4, _FEATURES, cause="weights")
    op.costs(steps, n, rows, gates)
    for output in range(7):
        op.reads(1, [Across("earlier", "recurrence"), SAME], output)
        for operand in 2, 3:
            op.reads(operand, kept([1]), output)
    if op.input(0).integer() != steps:
        op.measures = 0
    return [(steps, n, gates // 4)] * 7


@shape_rule("CudnnRNN CudnnRNNV2 CudnnRNNV3")
def cudnn_rnn(op: Op) -> Result:
    time, batch = (0, 1) if op.attr("time_major", True) else (1, 0)
    shape, state = op.input(0).with_rank(3), op.input(1).with_rank(3)
    steps, is_lstm = shape[time], op.attr("rnn_mode") == "lstm"
    if op.facts.on_map:
        op.facts.on_map((shape[batch], steps, shape[2]))
    n = op.require_equal(shape[batch], state[batch], "it gets a batch of {0}, and states for {1}")
    directions = 2 if op.attr("direction") == "bidirectional" else 1
    op.require_divisible(state[time], directions)
    cell = op.input(2).with_rank(3) if is_lstm else state
    op.require_same_shape(state, (*cell[:2], op.attr("num_proj") or cell[2]))
    _require_weights(op, shape[2], state[time] // directions, directions, state[2], cell[2])
    op.costs(steps, n, op.input(3).length)

    if op.node.op == "CudnnRNNV3":
        op.require_at_least(op.input(4).length, n)
        require_lengths(op, op.tensors[4], steps)
        if (lengths := op.tensors[4].extent) and lengths.low == lengths.high == steps:
            op.input(4).as_measure()
    along = Across("earlier" if directions == 1 else "all", "recurrence")
    for output, over_time in enumerate([along, *[Reduced("recurrence")] * (1 + is_lstm)]):
        maps: list[AxisMap] = [over_time, SAME]
        op.reads(0, maps[:: -1 if time else 1], output)
        for operand in range(1, 2 + is_lstm):
            op.reads(operand, [None, SAME][:: -1 if time else 1], output)
        if op.node.op == "CudnnRNNV3":
            op.reads(4, "nothing" if op.measures else [Same(to=batch)], output)
    made = (*((n, steps) if time else (steps, n)), directions * state[2])
    reserved: list[Shape | Tensor] = [Tensor(None, op.depends) for _ in range(2)]
    return [made, state, cell if is_lstm else (), *reserved]


def _require_weights(op: Op, features: Dim, layers: Dim, directions: int, width: Dim, units: Dim) -> None:
    """They lie in one vector. A direction gives `width` features, which a projection makes of `units`."""
    if op.attr("input_mode") != "linear_input":
        op.require(False, "the size of its weights is not followed", kind="unknown")
        return
    rows = _GATES[op.attr("rnn_mode")] * units * directions
    projections = directions * width * units if op.attr("num_proj") else 0
    others = layers * (rows * (width + 2) + projections) + (layers - 1) * rows * directions * width
    given = op.input(3).length - others
    op.require(equal(features * rows, given), _FEATURES, features, given // rows, cause="weights")
