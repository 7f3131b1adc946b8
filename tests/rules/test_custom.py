"""Rules that users supply, and the page that lists the built-in ones."""

import pytest
import tensorflow as tf
from rules import ops_page

import jupyter_varshape as vs
from jupyter_varshape.rules.maps import SAME, Window
from jupyter_varshape.rules.registry import RULES


def pair_and_pool(x):
    pairs, rows = tf.numpy_function(lambda a: (a[:, ::2] + a[:, 1::2], a.sum((1, 2))), [x], [tf.float32] * 2)
    return tf.nn.max_pool2d(pairs, 2, 2, "VALID") + tf.reshape(rows, [-1, 1, 1, 3])


def load():
    function = tf.function(pair_and_pool, input_signature=[tf.TensorSpec([None, None, None, 3])])
    return vs.load(function, "(N, H?, W?, 3)", model_layout="NHWC")


def test_a_rule_with_several_outputs_makes_the_answers_exact():
    assert "PyFunc" in str(load().check(H=8, W=8))

    @vs.shape_rule("PyFunc")
    def pairs_and_rows(op):
        n, h, w, c = op.input(0).with_rank(4)
        op.require_divisible(h, 2)
        return [(n, h // 2, w, c), (n, c)]

    model = load()
    assert [h for h in range(1, 12) if h in model.sizes("H")] == [4, 6, 8, 10]
    for h in 4, 6, 10:
        (shape,) = model.output_shapes(N=2, H=h, W=5).values()
        assert shape == pair_and_pool(tf.ones([2, h, 5, 3])).shape


def test_equality_in_a_rule_compares_sizes():
    @vs.shape_rule("PyFunc")
    def with_operators(op):
        n, h, w, c = op.input(0).with_rank(4)
        op.require(h % 2 == 0)
        op.require(w != 7)
        return [(n, h // 2, w, c), (n, c)]

    model = load()
    assert model.sizes("H").between(1, 11).tolist() == [4, 6, 8, 10]
    assert model.accepts(H=4, W=6) and not model.accepts(H=4, W=7)


def test_a_rule_that_branches_on_a_size_is_settled_with_numbers():
    @vs.shape_rule("PyFunc")
    def plain_python(op):
        n, h, w, c = op.input(0).shape
        if h < 6:
            op.fail("it is too low")
        return [(n, h // 2, w, c), (n, c)]

    assert [load().check(H=h, W=4).status for h in (4, 6)] == ["fails", "ok"]


@pytest.mark.parametrize(
    "rule, said",
    [
        (lambda op: 1 / 0, "ZeroDivisionError"),
        (lambda op: None, "tuple of sizes"),
        (lambda op: list(op.input(0).shape), "tuple of sizes"),
        (lambda op: [(1, 2.5, 4, 3), (1, 3)], "2.5 is not a size"),
        (lambda op: op.input(0).shape, "unknown"),
    ],
)
def test_a_faulty_rule_gives_no_verdict(rule, said):
    vs.shape_rule("PyFunc")(rule)
    verdict = load().check(H=8, W=8)
    assert verdict.status == "unknown"
    assert said in str(verdict)


def every_other_mean(x):
    """Means over five rows, at every other row."""
    return tf.nn.avg_pool2d(x, [5, 1], [2, 1], "VALID")


def convolved(x):
    return tf.nn.conv2d(x, tf.ones([3, 3, 3, 2]), 2, "VALID")


def load_with(maps):
    @vs.shape_rule("EagerPyFunc")
    def rule(op):
        n, h, w, c = op.input(0).with_rank(4)
        op.require_at_least(h, 5)
        maps(op)
        return n, (h - 5) // 2 + 1, w, c

    def network(x):
        return tf.py_function(every_other_mean, [convolved(x)], tf.float32)

    function = tf.function(network, input_signature=[tf.TensorSpec([None, None, None, 3])], autograph=False)
    return vs.load(function, "(N, H?, W?, 3)")


def test_a_rules_maps_give_the_receptive_field():
    maps = [SAME, Window(size=5, stride=2), SAME, SAME]
    model = load_with(lambda op: op.reads(0, maps))
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x := tf.ones([1, 32, 9, 3]))
        y = every_other_mean(convolved(x))
        neighbours = y[0, 1, 1, 0], y[0, 2, 1, 0]
    read = [tape.gradient(each, x).numpy()[0] != 0 for each in neighbours]
    rows, later_rows = (each.any((1, 2)).nonzero()[0] for each in read)
    fields = model.receptive_field()
    assert (fields["H"].size, fields["H"].stride) == (len(rows), later_rows[0] - rows[0])
    assert fields["W"].size == read[0].any((0, 2)).sum()
    assert model.analysis.geometry.mixes_samples is None


@pytest.mark.parametrize("maps", [lambda op: None, lambda op: op.reads(0, [SAME, None])])
def test_an_axis_without_a_map_is_read_whole(maps):
    model = load_with(maps)
    assert model.accepts(H=32, W=9)
    assert [(each.size, each.layer) for each in model.receptive_field().values()] == [
        (None, "EagerPyFunc")
    ] * 2


@pytest.mark.parametrize(
    "maps, said",
    [
        (lambda op: op.reads_pointwise(), "pointwise"),
        (lambda op: op.reads(0, [SAME] * 4), "Same on axis 1"),
        (lambda op: op.reads(0, [SAME, Window(5, 3)]), "Window on axis 1"),
        (lambda op: op.reads(0, [SAME, vs.maps.Spread(5, 2)]), "Spread on axis 1"),
        (lambda op: op.reads(0, [SAME, Window(5, 0)]), "no valid map"),
        (lambda op: op.reads(0, [SAME, Window(2.5, 2)]), "no valid map"),
        (lambda op: op.reads(0, [SAME, Window(5, 2, edge="zero")]), "no valid map"),
        (lambda op: op.reads(0, [SAME, Window(5, 2, to=0)]), "axis 0"),
        (lambda op: op.reads(0, [vs.maps.Same(to=4)]), "axis 4"),
        (lambda op: op.reads(0, [None] * 5), "5 maps"),
        (lambda op: op.reads(0, [SAME, Window]), "vs.maps"),
        (lambda op: op.reads(0, SAME), "vs.maps"),
        (lambda op: op.reads(0, [SAME], output=1), "output 1"),
        (lambda op: op.reads(3, [SAME]), "IndexError"),
    ],
)
def test_a_faulty_map_is_refused(maps, said):
    model = load_with(maps)
    assert model.summary.startswith("Unknown") and said in model.summary
    assert all(each.size is None for each in model.receptive_field().values())


def test_the_decorator_needs_a_name():
    with pytest.raises(vs.InputError, match="names of ops"):
        vs.shape_rule(lambda op: ())


def test_the_list_of_ops_is_fresh(monkeypatch):
    for op in [op for op, rule in RULES.items() if not rule.__module__.startswith("jupyter_varshape.")]:
        monkeypatch.delitem(RULES, op)
    assert ops_page.PAGE.read_text() == ops_page.page(), "run python tests/rules/ops_page.py"
