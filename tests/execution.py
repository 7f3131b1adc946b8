"""The truth about a graph, found by running it, and the walk's claims held against that."""

from functools import partial
from itertools import chain, combinations

import numpy as np
import tensorflow as tf

from jupyter_varshape.analysis.declaration import Declaration, DeclaredInput
from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.explain.answers import Answers
from jupyter_varshape.formats.reading import read
from jupyter_varshape.rules.facts import Facts
from jupyter_varshape.spec.declarations import Spec
from jupyter_varshape.symbolic.evaluate import substitute, substitute_all
from jupyter_varshape.symbolic.expr import origins
from jupyter_varshape.symbolic.terms import Term, symbols_of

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

    def run(self, shapes, refs=None):
        random = np.random.default_rng(0)
        return self.on({name: random.random(shape, "float32") for name, shape in shapes.items()}, refs)

    def on(self, arrays, refs=None):
        """These tensors or else every one, or TensorFlow's error."""
        feeds = {f"{name}:0": array for name, array in arrays.items()}
        fetches = (
            [self._fetches, self._outputs] if refs is None else [{ref: self._fetches[ref] for ref in refs}]
        )
        try:
            return self._session.run(fetches, feeds)[0]
        except tf.errors.OpError as error:
            return error

    def shapes_at(self, node, shapes):
        """Of a node's inputs and of its outputs. One that raises rather than give nothing counts as empty."""
        outputs = [ref for ref in self._fetches if ref[0] == node.name]
        if node.bodies or not outputs:
            return None
        inputs = [ref for ref in node.inputs if ref in self._fetches]
        given, made = self.run(shapes, inputs), self.run(shapes, outputs)
        assert not isinstance(given, Exception), f"it fails before {node.name}: {_cause(given)}"
        made = [(0,)] if isinstance(made, Exception) else list(map(np.shape, made.values()))
        return list(map(np.shape, given.values())), made


def _results(op):
    if op.type.endswith(("Switch", "PartitionedCall")) or op.type == "TensorArrayV3":
        return []
    outputs = op.outputs[:3] if op.type.startswith("FusedBatchNorm") else op.outputs
    return [tensor for tensor in outputs if tensor.dtype not in (tf.resource, tf.variant)]


def analyse(flat, shapes):
    """As `vs.load` does, but with these very shapes, whose axes have no roles."""
    shapes = {key: shapes[key] for key in flat.inputs}
    inputs = {
        key: DeclaredInput(each, (None,) * len(each), tuple(range(len(each)))) for key, each in shapes.items()
    }
    axes = sorted(symbols_of(*chain(*shapes.values())), key=str)
    return Answers(flat, Declaration(Spec(), inputs, set(axes), dict.fromkeys(axes)))


def walk_of_case(analysis, sizes):
    """The walk with formulas that takes the branches which these sizes do."""
    if all(substitute(case, sizes) == taken for case, taken in analysis.walk.facts.decisions.items()):
        return analysis.walk
    facts = partial(Facts, prefer=lambda case: substitute(case, sizes))
    return Walk(analysis.graph, analysis.declared.model_shapes(), facts)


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


def _cause(error):
    return error.message.partition("Original stack")[0][-250:]


def assert_status_agrees(verdict, outcome):
    if isinstance(outcome, Exception):
        assert verdict.status == "fails" or _empties(verdict), f"{verdict}, but: {_cause(outcome)}"
    else:
        assert verdict.status in ("ok", "suspect"), f"{verdict}, but it runs"


def _empties(verdict):
    """Kernels differ in whether they take an empty tensor, so past one the graph may run or raise."""
    return verdict.status == "suspect" and any("empty" in each.reason for each in verdict.finding.broken)


def assert_suspect_shows(verdict, execution, shapes):
    """The accident that is named has to be seen in the tensors of the node that is blamed."""
    blamed = verdict.finding.broken[0]
    node = execution.flat.nodes[blamed.node.name]
    seen = execution.shapes_at(node, shapes)
    if seen is None:  # what happens in a loop or a branch cannot be fetched
        return
    inputs, outputs = seen
    if blamed.cause == "broadcast":
        if node.op == "BroadcastArgs":
            inputs, outputs = list(execution.run(shapes, node.inputs).values()), []
        pairs = (
            pair for a, b in combinations(inputs + outputs, 2) for pair in zip(a[::-1], b[::-1], strict=False)
        )
        assert any(a != b and 1 in (a, b) for a, b in pairs), f"{verdict}, but it gets {inputs}"
    elif blamed.cause == "fold":
        assert outputs[0][0] != next(iter(shapes.values()))[0], f"{verdict}, but it gives {outputs}"
    elif blamed.cause == "pool":
        assert any(np.greater(inputs[0], node.attr("ksize"))[1:-1]), f"{verdict}, but it gets {inputs}"
    elif "the rest" in blamed.reason:
        assert -1 in execution.run(shapes, [node.inputs[-1]])[node.inputs[-1]], str(verdict)
    else:
        assert any(0 in shape for shape in outputs), f"{verdict}, but it gives {outputs}"


def assert_agrees(analysis, execution, sizes, by_data=False):
    """Holds each way to a verdict, and every tensor, against execution. Gives the status."""
    shapes = analysis.input_shapes(sizes)
    verdict, outcome = analysis.verdict(sizes), execution.run(shapes)
    assert_status_agrees(verdict, outcome)
    if verdict.status == "suspect":
        assert_suspect_shows(verdict, execution, shapes)
    mapped = analysis.status_map(sizes).item()
    assert mapped in (verdict.status, "unknown"), f"{verdict}, but the map has {mapped}"
    if mapped != "unknown":
        assert analysis.region.fix(sizes).impossible == (mapped != "ok"), f"{verdict}, unlike the sets"
    if not isinstance(outcome, Exception):
        if mapped == "ok":
            assert_same_tensors(walk_of_case(analysis, sizes), sizes, outcome, by_data)
        assert_same_tensors(analysis.judge.with_numbers(sizes), sizes, outcome, by_data)
    return mapped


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
    assert_status_agrees(verdict, outcome)
    if isinstance(outcome, Exception):
        return verdict.status
    claimed = model.output_shapes(**sizes)
    for key, real in outcome.items():
        known = tuple(r if c is None else c for c, r in zip(claimed[key], real, strict=True))
        assert known == real, f"{key} at {sizes}"
    return verdict.status
