import numpy as np
import pytest

from jupyter_varshape.bridge.shape_function import infer
from jupyter_varshape.graph.nodes import make_node
from jupyter_varshape.graph.protos import NodeDef
from jupyter_varshape.graph.values import write_attr


def node(op, **attrs):
    return NodeDef(name="n", op=op, input=["a", "^b"], attr=make_node("n", op, **attrs).proto.attr)


def test_shapes_follow_the_inputs_and_not_the_record():
    qr = node("Qr", T="float32")
    qr.attr["_output_shapes"].CopyFrom(write_attr("list(shape)", [(9, 9), (9, 9)]))
    assert infer(qr.SerializeToString(), ["float32"], [(None, 5, 3)], [None]) == [(None, 5, 3), (None, 3, 3)]


def test_known_values_count():
    fill = node("Fill", T="float32").SerializeToString()
    dtypes, sizes = ["int32", "float32"], np.array([10**6, 10**6], object)
    assert infer(fill, dtypes, [(2,), ()], [sizes, None]) == [(10**6, 10**6)]
    assert infer(fill, dtypes, [(2,), ()], [None, None]) == [(None, None)]
    assert infer(fill, dtypes, [None, ()], [None, None]) == [None]


def test_rejection_is_in_tensorflows_words():
    with pytest.raises(ValueError, match=r"^Dimensions must be equal, but are 5 and 3$"):
        infer(node("Cholesky", T="float32").SerializeToString(), ["float32"], [(5, 3)], [None])


def test_an_op_that_cannot_be_made_is_no_rejection():
    assert infer(NodeDef(op="NoSuchOp").SerializeToString(), [], [], []) is None
    assert infer(NodeDef(op="Cholesky").SerializeToString(), ["float32"], [(3, 3)], [None]) is None
    assert infer(node("Cholesky", T="float32").SerializeToString(), ["unknown"], [(3, 3)], [None]) is None


def test_nothing_runs(tmp_path):
    values = [np.array(bytes(tmp_path / "written"), object), np.array(b"text", object)]
    assert infer(node("WriteFile").SerializeToString(), ["string"] * 2, [(), ()], values) == []
    assert not (tmp_path / "written").exists()
