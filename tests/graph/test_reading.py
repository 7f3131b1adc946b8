import contextlib
import shutil
import subprocess
import sys

import keras
import pytest
import tensorflow as tf
from analysis import hard_cases
from google.protobuf import text_format
from hypothesis import example, given, settings
from hypothesis import strategies as st
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import jupyter_varshape as vs

AttrValue, GraphDef = tf.compat.v1.AttrValue, tf.compat.v1.GraphDef
ANSWER = "Accepts H and W that are multiples of 4"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reading") / "model"
    tf.saved_model.save(tf.Module(), folder, hard_cases.traced(hard_cases.unet))
    return folder


def parsed(saved):
    return SavedModel.FromString((saved / "saved_model.pb").read_bytes())


def written(message, folder):
    (folder / "saved_model.pb").write_bytes(message.SerializeToString())
    return folder


def test_each_form_of_a_model_gives_the_same_answer(saved, tmp_path):
    shutil.copytree(saved, tmp_path / "serving" / "10")
    (tmp_path / "serving" / "9").mkdir()
    (tmp_path / "text").mkdir()
    (tmp_path / "text" / "saved_model.pbtxt").write_text(
        "\ufeff" + text_format.MessageToString(parsed(saved))
    )
    function = hard_cases.traced(hard_cases.unet)
    (tmp_path / "frozen.pb").write_bytes(function.graph.as_graph_def().SerializeToString())
    forms = [saved, str(saved / "saved_model.pb"), *(tmp_path / n for n in ("serving", "text", "frozen.pb"))]
    assert {vs.load(form).summary for form in [*forms, function, tf.saved_model.load(saved)]} == {ANSWER}


def test_keras_files_load_in_safe_mode(tmp_path):
    x = keras.Input((None, None, 3))
    keras.Model(x, keras.layers.Conv2D(2, 5)(x)).save(tmp_path / "plain.keras")
    assert vs.load(tmp_path / "plain.keras").summary == "Accepts H and W of 5 and up"
    keras.Model(x, keras.layers.Lambda(lambda y: 2 * y)(x)).save(tmp_path / "code.keras")
    with pytest.raises(vs.ModelError, match="Lambda"):
        vs.load(tmp_path / "code.keras")


def test_analysis_imports_no_tensorflow_and_reads_no_weights(saved, tmp_path):
    shutil.copy(saved / "saved_model.pb", tmp_path)
    script = (
        "import sys, jupyter_varshape as vs; m = vs.load(sys.argv[1], '(N, C, H?, W?)'); m.table();"
        "m.changes; str(m.check(H=5, W=5)); print(m.summary, 'tensorflow' in sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path], capture_output=True, text=True, check=True
    )
    assert done.stdout.strip() == f"{ANSWER}; C = 3 False"


def test_a_wrong_path_or_a_cut_file_names_the_mend(saved, tmp_path):
    with pytest.raises(vs.ModelError, match=r"does not exist.*model"):
        vs.load(saved.with_name("modle"))
    with pytest.raises(vs.ModelError, match=r"no saved_model\.pb"):
        vs.load(tmp_path)
    whole = (saved / "saved_model.pb").read_bytes()
    for length in range(0, len(whole), len(whole) // 20):
        (tmp_path / "saved_model.pb").write_bytes(whole[:length])
        with pytest.raises(vs.ModelError, match="cut short"):
            vs.load(tmp_path)


def test_several_signatures_are_listed(tmp_path):
    functions = {name: hard_cases.traced(getattr(hard_cases, name)) for name in ("unet", "pyramid")}
    tf.saved_model.save(tf.Module(), tmp_path, functions)
    with pytest.raises(vs.ModelError, match="pyramid, unet"):
        vs.load(tmp_path)
    assert vs.load(tmp_path, signature="unet").summary == ANSWER


def chain(length):
    graph = GraphDef(versions={"producer": 99})
    dtype, shape = AttrValue(type="DT_FLOAT"), AttrValue(shape=tf.TensorShape([None, 3]).as_proto())
    graph.node.add(name="n0", op="Placeholder", attr={"dtype": dtype, "shape": shape})
    for place in range(length):
        graph.node.add(name=f"n{place + 1}", op="Relu", input=[f"n{place}"], attr={"T": dtype})
    return graph


def test_a_long_chain_hits_no_recursion_limit():
    assert vs.load(chain(50_000)).rows(N=2)[-1].shape == (2, 3)


def test_a_cycle_is_refused():
    graph = chain(4)
    graph.node[1].input[0] = "n3"
    with pytest.raises(vs.ModelError, match="depends on itself"):
        vs.load(graph)


def calling(callees):
    graph = chain(1)
    graph.node[1].op = "f0"
    for name, called in callees.items():
        float_ = {"type": "DT_FLOAT"}
        function = graph.library.function.add(
            signature={
                "name": name,
                "input_arg": [{"name": "x", **float_}],
                "output_arg": [{"name": "y", **float_}],
            }
        )
        last = "x"
        for place, callee in enumerate(called):
            function.node_def.add(name=f"c{place}", op=callee, input=[last])
            last = f"c{place}:y:0"
        function.ret["y"] = last
    return graph


def test_recursion_is_refused():
    with pytest.raises(vs.ModelError, match="calls itself"):
        vs.load(calling({"f0": ["f1"], "f1": ["f0"]}))


def test_calls_that_double_at_each_level_are_refused():
    with pytest.raises(vs.ModelError, match="1,000,000 nodes"):
        vs.load(calling({f"f{level}": [f"f{level + 1}"] * 2 * (level < 40) for level in range(41)}))


def test_a_missing_function_is_named(saved, tmp_path):
    message = parsed(saved)
    del message.meta_graphs[0].graph_def.library.function[:]
    with pytest.raises(vs.ModelError, match="calls a function"):
        vs.load(written(message, tmp_path))


def damage(nodes, kind, at, number):
    node, other = nodes[at % len(nodes)], nodes[number % len(nodes)]
    attr = node.attr[sorted(node.attr)[number % len(node.attr)]] if node.attr else None
    if kind == "op":
        node.op = other.op
    elif kind == "inputs":
        node.input[:] = other.input[:]
    elif kind == "attr" and attr:
        attr.Clear()
    elif kind == "list" and attr:
        attr.list.i[:] = [number] * (at % 6)
    elif kind == "enormous" and "value" in node.attr:
        node.attr["value"].tensor.tensor_shape.dim.add(size=number * 10**9)
    elif kind == "content" and "value" in node.attr:
        node.attr["value"].tensor.tensor_content = number.to_bytes(4, signed=True) * (1 + at % 4)
    elif kind == "name":
        node.name = other.name


KINDS = st.sampled_from(["op", "inputs", "attr", "list", "enormous", "content", "name"])
DAMAGE = st.lists(st.tuples(KINDS, st.integers(0, 200), st.integers(-2, 60)), min_size=1, max_size=3)


@pytest.mark.parametrize("count", [300, pytest.param(10_000, marks=pytest.mark.slow)])
@pytest.mark.damaged
def test_a_damaged_model_gives_answers_or_our_own_error(tmp_path, count):
    def network(x):
        return hard_cases.folding(x), hard_cases.unet(x), hard_cases.positions(x[:, :, :4])

    originals = {}
    for spec, shape in {"": (None, None, None, 3), "(N?, C, H?, W?)": (1, 16, 12, 3)}.items():
        tf.saved_model.save(tf.Module(), tmp_path, hard_cases.traced(network, shape))
        originals[spec] = (tmp_path / "saved_model.pb").read_bytes()

    @settings(max_examples=count, derandomize=True, deadline=None, database=None)
    @given(st.sampled_from(list(originals)), DAMAGE)
    @example("", [("enormous", 0, -1)])
    @example("", [("content", 151, 0)])
    @example("", [("enormous", 151, 47), ("attr", 13, 12), ("inputs", 105, 20)])
    def check(spec, damages):
        message = SavedModel.FromString(originals[spec])
        largest = max(message.meta_graphs[0].graph_def.library.function, key=lambda each: len(each.node_def))
        for each in damages:
            damage(largest.node_def, *each)
        with contextlib.suppress(vs.VarshapeError):
            model = vs.load(written(message, tmp_path), spec)
            assert model.summary.startswith(("Accepts", "No size", "Unknown")) and len(model.table())
            assert str(model.check(**model.default_sizes)) and model.notes is not None

    check()
