"""The truth about a graph, found by running it, and the walk's claims held against that."""

import numpy as np
import tensorflow as tf

from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.formats.reading import read
from jupyter_varshape.rules.facts import Facts
from jupyter_varshape.symbolic.evaluate import substitute, substitute_all
from jupyter_varshape.symbolic.expr import origins
from jupyter_varshape.symbolic.terms import Term

v1 = tf.compat.v1


class Execution:
    """Runs each kernel as the graph has it: optimisation could drop the one that would raise."""

    def __init__(self, graph, outputs):
        config = v1.ConfigProto(inter_op_parallelism_threads=-1, intra_op_parallelism_threads=1)
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
        self.flat = read(graph.as_graph_def(), outputs=outputs).graph
        self._session = v1.Session(graph=graph, config=config)
        self._session.run(graph.get_collection(v1.GraphKeys.TABLE_INITIALIZERS))
        self._session.run([each.initializer for each in graph.get_collection(v1.GraphKeys.GLOBAL_VARIABLES)])
        self._outputs = [graph.get_tensor_by_name(name) for name in outputs]
        self._fetches = {
            (op.name, tensor.value_index): tensor
            for op in graph.get_operations()
            if op.name in self.flat.nodes and op._control_flow_context is None and graph.is_fetchable(op)
            for tensor in _results(op)
        }

    def run(self, shapes):
        random = np.random.default_rng(0)
        return self.on({name: random.random(shape, "float32") for name, shape in shapes.items()})

    def on(self, arrays):
        """Every tensor, or TensorFlow's error."""
        feeds = {f"{name}:0": array for name, array in arrays.items()}
        try:
            return self._session.run([self._fetches, self._outputs], feeds)[0]
        except tf.errors.OpError as error:
            return error


def _results(op):
    if op.type.endswith(("Switch", "PartitionedCall")) or op.type == "TensorArrayV3":
        return []
    outputs = op.outputs[:3] if op.type.startswith("FusedBatchNorm") else op.outputs
    return [tensor for tensor in outputs if tensor.dtype not in (tf.resource, tf.variant)]


class Claims:
    """What the walks of a graph with open sizes say of given ones."""

    def __init__(self, flat, shapes):
        self._flat, self._shapes, self._walks = flat, shapes, {True: [], False: []}

    def walk(self, sizes, strict):
        for walk in self._walks[strict]:
            if all(substitute(case, sizes) == taken for case, taken in walk.facts.decisions.items()):
                return walk

        self._walks[strict].append(self._walk(self._shapes, sizes, strict))
        return self._walks[strict][-1]

    def _walk(self, shapes, sizes, strict):
        harmless = frozenset() if strict else self.walk(sizes, strict=True).facts.may_be_empty

        def new_facts(may_be_empty):
            return Facts(
                strict, prefer=lambda case: substitute(case, sizes), may_be_empty=may_be_empty | harmless
            )

        return Walk(self._flat, shapes, new_facts)

    def with_numbers(self, sizes):
        """The walk that settles what formulas leave open."""
        shapes = {key: tuple(substitute_all(shape, sizes)) for key, shape in self._shapes.items()}
        return self._walk(shapes, sizes, strict=False)

    def unmet(self, sizes, strict):
        requirements = self.walk(sizes, strict).facts.requirements
        truths = substitute_all([each.condition for each in requirements], sizes)
        return [each for each, truth in zip(requirements, truths, strict=True) if not truth]

    def status(self, sizes):
        if not self.unmet(sizes, strict=True):
            assert not self.unmet(sizes, strict=False), "only the lenient walk objects"
            return "ok"
        kinds = [each.kind for each in self.unmet(sizes, strict=False)]
        assert kinds, "only the strict walk objects"
        return next((kind for kind in kinds if kind != "suspect"), "suspect")


def assert_same_tensors(walk, sizes, arrays, by_data=False):
    """Shapes, and the values and bounds that the walk follows. `by_data` lets a size stay open."""
    for ref, array in arrays.items():
        tensor, array, where = walk[ref], np.asarray(array), f"{ref} at {sizes}"
        if tensor.shape is None and by_data:
            continue
        assert tensor.shape is not None, where
        shape = substitute_all(tensor.shape, sizes)
        assert len(shape) == array.ndim, f"{where}: {shape}, really {array.shape}"
        for claimed, real in zip(shape, array.shape, strict=True):
            open_size = by_data and origins(claimed) == {"data"}
            assert claimed == real or open_size, f"{where}: {shape}, really {array.shape}"
        if tensor.value is not None and array.dtype.kind in "iubf":
            for claimed, real in zip(substitute_all(tensor.value.flat, sizes), array.flat, strict=True):
                same = isinstance(claimed, Term) or np.isclose(claimed, real, 1e-6, equal_nan=True)
                assert same, f"{where}: holds {claimed}, really {real}"
        if tensor.extent and array.size:
            low, high = substitute_all(tensor.extent[:2], sizes)
            if not isinstance(low, Term) and not isinstance(high, Term):
                real = array.min(), array.max()
                inside = (low, high) == real if tensor.extent.exact else low <= real[0] <= real[1] <= high
                assert inside, f"{where}: from {low} to {high}, really {real}"


def assert_numbers_agree(claims, sizes, outcome, by_data=False):
    walk = claims.with_numbers(sizes)
    unmet = [each for each in walk.facts.requirements if each.condition is False]
    kinds, said = {each.kind for each in unmet}, [(each.node, each.reason, each.values) for each in unmet]
    if isinstance(outcome, Exception):
        assert kinds & {"fails", "suspect"}, f"with numbers at {sizes}: {said}, but: {_cause(outcome)}"
    else:
        assert kinds <= {"suspect"}, f"with numbers at {sizes}: {said}, but it runs"
        assert_same_tensors(walk, sizes, outcome, by_data)


def _cause(error):
    return error.message.partition("Original stack")[0][-250:]


def assert_agrees(claims, sizes, outcome, by_data=False):
    """Gives the status. A suspect size may run or raise."""
    status = claims.status(sizes)
    unmet = [(each.node, each.reason, each.values) for each in claims.unmet(sizes, strict=False)]
    if isinstance(outcome, Exception):
        assert status in ("fails", "suspect"), f"{status} at {sizes}, {unmet}, but: {_cause(outcome)}"
    else:
        assert status in ("ok", "suspect"), f"{status} at {sizes}, but it runs: {unmet}"
        assert_same_tensors(claims.walk(sizes, strict=status == "ok"), sizes, outcome, by_data)
    return status


def run_signature(signature, shapes):
    """The outputs' shapes, or TensorFlow's error."""
    random, specs = np.random.default_rng(0), signature.structured_input_signature[1]
    feeds = {key: tf.cast(random.random(shape) * 2, specs[key].dtype) for key, shape in shapes.items()}
    try:
        return {key: tuple(tensor.shape) for key, tensor in signature(**feeds).items()}
    except tf.errors.OpError as error:
        return error


def assert_model_agrees(model, signature, **sizes):
    """Holds a verdict and the output shapes against the saved signature. Gives the status."""
    verdict, outcome = model.check(**sizes), run_signature(signature, model.input_shapes(**sizes))
    if isinstance(outcome, Exception):
        assert verdict.status in ("fails", "suspect"), f"{verdict}, but: {_cause(outcome)}"
        return verdict.status
    assert verdict.status in ("ok", "suspect"), f"{verdict}, but it runs"
    claimed = model.output_shapes(**sizes)
    for key, real in outcome.items():
        known = tuple(r if c is None else c for c, r in zip(claimed[key], real, strict=True))
        assert known == real, f"{key} at {sizes}"
    return verdict.status
