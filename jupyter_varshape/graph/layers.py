"""The layers that a model's author wrote, recovered from the scopes in its nodes' names."""

import re
from collections.abc import Callable, Container, Iterable, Sequence

from jupyter_varshape.graph.nodes import Graph, Node

_Path = tuple[tuple[str, ...], bool]  # the scopes down to a layer, and whether what follows is inside it

# Scopes that TensorFlow's own functions open inside a layer.
_INTERNAL = re.compile(
    r"(batchnorm|moments|Repeat|resize|Gelu|Tensordot|einsum|embedding_lookup|convolution|Conv1D"
    r"|separable_conv2d|depthwise|conv1d_transpose|l2_normalize|(lstm|gru|simple_rnn)_cell|rnn|stft|frame"
    r"|TensorArray\w*|non_max_suppression|boolean_mask|zeros|ones|Assert|assert_\w+|RaggedToTensor|weighted_moments"
    r"|linspace)(_\d+)?"
)
_CONTROL = re.compile(r"/(while|cond)(_\d+)?(/dropout)?(?=/|$)")  # it stands between a layer and its ops
_PASSING = frozenset(["Identity", "IdentityN", "NoOp"])
_PLUMBING = _PASSING | {
    "Cast",
    "ExpandDims",
    "Squeeze",
    "Reshape",
    "BiasAdd",
    "Switch",
    "Merge",
    "Enter",
    "Exit",
}
_GATHERS = frozenset(["Gather", "GatherV2"])

# The first of these ops that a layer has gives it its kind. {} stands for the number of spatial axes.
_KINDS = {
    **dict.fromkeys(["Conv2DBackpropInput", "Conv3DBackpropInputV2"], "Conv{}DTranspose"),
    **dict.fromkeys(["Conv2D", "Conv3D"], "Conv{}D"),
    "DepthwiseConv2dNative": "DepthwiseConv{}D",
    **dict.fromkeys(["MaxPool", "MaxPool3D"], "MaxPooling{}D"),
    **dict.fromkeys(["AvgPool", "AvgPool3D"], "AveragePooling{}D"),
    **dict.fromkeys(["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"], "BatchNormalization"),
    **dict.fromkeys(["MatMul", "BatchMatMulV2", "Einsum"], "Dense"),
    "ResourceGather": "Embedding",
    "ConcatV2": "Concatenate",
    "Pad": "ZeroPadding",
}
_BY_RANK = {
    "global_average_pooling": "GlobalAveragePooling",
    "global_max_pooling": "GlobalMaxPooling",
    "spatial_dropout": "SpatialDropout",
    "up_sampling": "UpSampling",
    "cropping": "Cropping",
}
# Where the ops do not tell: the scopes that TensorFlow opens, and the names that Keras gives by default.
_SCOPE_KINDS = {
    "moments": "Normalization",
    "batchnorm": "BatchNormalization",
    "repeat": "UpSampling",
    "rescaling": "Rescaling",
    "flatten": "Flatten",
    "p_re_lu": "PReLU",
    "group_normalization": "GroupNormalization",
    "normalization": "Normalization",
    "layer_normalization": "LayerNormalization",
    "dropout": "Dropout",
    "gelu": "Gelu",
    **{f"{name}{rank}d": f"{kind}{rank}D" for name, kind in _BY_RANK.items() for rank in (1, 2, 3)},
}
_OP_KINDS = {"Placeholder": "Input", "AddV2": "Add", "Mul": "Multiply", "Sub": "Subtract"}
_CELLS = {"lstm": "LSTM", "gru": "GRU", "simple_rnn": "SimpleRNN"}
_TELLING_SCOPE = re.compile(rf"(?<![^ /])({'|'.join(_SCOPE_KINDS)})[_\d]*/", re.IGNORECASE)


def name_layers(graph: Graph) -> dict[str, str]:
    """Each node's layer. A node without a scope is a layer of its own."""
    scopes = {name: name.rpartition("/")[0] for name in graph.nodes}
    fed = graph.downstream(graph.inputs.values()).difference(graph.inputs.values())
    names = _layer_names(set(scopes.values()), {scopes[name] for name in fed} - {""}, graph.nodes)
    layers = {name: key for key, name in graph.inputs.items()}
    for name, scope in scopes.items():
        if name not in layers:
            layer = names[scope]
            if not layer:
                node = graph.nodes[name]
                passes = node.op in _PASSING and len(node.inputs) == 1 and node.inputs[0][0] in layers
                layer = layers[node.inputs[0][0]] if passes else name.rpartition("/")[2]
            layers[name] = layer
    return _with_true_blocks(layers, [name for name in graph.nodes if name in fed])


def _with_true_blocks(layers: dict[str, str], fed: Sequence[str]) -> dict[str, str]:
    """A layer's name has to stand for its result, though a layer inside it may be the last to run."""
    last = {layers[name]: (place, name) for place, name in enumerate(fed)}
    renamed = {}
    for layer, (place, _) in last.items():
        block = layer.rpartition("/")[0]
        if f"{block}/attention_output" in last:  # the parts of Keras's attention
            renamed[layer] = block
            continue
        while block:
            if block in last and last[block][0] < place and f"{block}/attention_output" not in last:
                renamed[block] = f"{block}/{last[block][1].rpartition('/')[2]}"
            block = block.rpartition("/")[0]
    return {name: renamed.get(layer, layer) for name, layer in layers.items()} if renamed else layers


def _layer_names(scopes: Iterable[str], fed: set[str], nodes: Container[str]) -> dict[str, str]:
    roots = {scope.partition("/")[0] for scope in fed}
    root = roots.pop() if len(roots) == 1 and any(_has_a_layer_below(scope, nodes) for scope in fed) else None
    path_of = _outside_internals(root, nodes)
    paths = {scope: path_of(_without_control(scope, nodes))[0] for scope in scopes}
    used = {paths[scope] for scope in fed} - {()}
    shared = 0
    while len({path[: shared + 1] for path in used}) == 1 and all(len(path) > shared + 1 for path in used):
        shared += 1
    # Some versions of Keras 3 append _1 to every scope.
    suffixed = bool(root and used) and all(re.search(r"_\d+$", part) for p in [[root], *used] for part in p)  # type: ignore[arg-type]
    names = {
        path: "/".join([part.removesuffix("_1") for part in path[shared:]] if suffixed else path[shared:])
        for path in set(paths.values())
    }
    return {scope: names[path] for scope, path in paths.items()}


def _has_a_layer_below(scope: str, nodes: Container[str]) -> bool:
    parts = scope.split("/")
    return len(parts) > 1 and not _is_internal("/".join(parts[:2]), parts[1], nodes)


def _is_internal(scope: str, last: str, nodes: Container[str]) -> bool:
    return scope in nodes or bool(_INTERNAL.fullmatch(last))


def _without_control(scope: str, nodes: Container[str]) -> str:
    if "/while" not in scope and "/cond" not in scope:
        return scope
    while scope in nodes and _CONTROL.search(scope.rpartition("/")[0]):  # an op's own Switch or Enter
        scope = scope.rpartition("/")[0]
    return _CONTROL.sub("", scope)


def _outside_internals(root: str | None, nodes: Container[str]) -> Callable[[str], _Path]:
    known: dict[str, _Path] = {"": ((), False), root or "": ((), False)}

    def path_of(scope: str) -> _Path:
        unknown = []
        while scope not in known:
            outer, _, last = scope.rpartition("/")
            unknown.append((scope, last))
            scope = outer
        path, has_ended = known[scope]
        for scope, last in reversed(unknown):
            has_ended = has_ended or (bool(path) and _is_internal(scope, last, nodes))
            known[scope] = path, _ = path if has_ended else (*path, last), has_ended
        return path, has_ended

    return path_of


def kind_of(nodes: Sequence[Node], rank: int) -> str:
    """What a layer is, in Keras's words where it has some. `nodes` are those that its data goes through."""
    ops = [node.op for node in nodes]
    for loop in (node for node in nodes if node.bodies and "body" in node.bodies):
        return _kind_of_loop(loop)
    if "Einsum" in ops and any("/attention_output" in node.name for node in nodes):
        return "MultiHeadAttention"
    if "DepthwiseConv2dNative" in ops and "Conv2D" in ops:
        return f"SeparableConv{rank - 2}D"
    if (
        any(node.op.startswith("FusedBatchNorm") and node.attr("is_training") for node in nodes)
        and "Reshape" in ops
    ):
        return "LayerNormalization"  # Keras 2 has the kernel of batch norm compute it
    if not _KINDS.keys().isdisjoint(ops):
        return next(kind for op, kind in _KINDS.items() if op in ops).format(max(rank - 2, 1))
    if scope := _TELLING_SCOPE.search(" ".join([node.name for node in nodes])):
        return _SCOPE_KINDS[scope[1].lower()]
    telling = [node for node in nodes if node.op not in _PLUMBING]
    last = (telling or [node for node in nodes if node.op not in _PASSING] or nodes)[-1]
    return _kind_of_arithmetic(telling, nodes) or _OP_KINDS.get(last.op, last.op)


def _kind_of_arithmetic(telling: Sequence[Node], nodes: Sequence[Node]) -> str | None:
    """The layers that are a few plain ops."""
    computed = {node.name for node in nodes if node.op not in ("Const", "ReadVariableOp")}

    def is_stored(node: Node, place: int) -> bool:
        name, scope = node.inputs[place][0], node.name.rpartition("/")[0]
        return name not in computed and name.startswith(f"{scope}/")

    ops = [node.op for node in telling]
    if any(node.op in _GATHERS and is_stored(node, 0) for node in telling[-1:]):
        return "Embedding"
    if ops == ["Mul", "AddV2"] and all(is_stored(node, 1) for node in telling):
        return "Rescaling"
    if ops == ["Mul", "Sigmoid", "Mul"]:
        return "Swish"
    return None


def _kind_of_loop(loop: Node) -> str:
    inside = [node for body in (loop.bodies or {})["body"] for node in body.nodes.values()]
    names = " ".join(node.name for node in inside)
    # Keras 2 leaves no names in its own cells, but splits a product into their gates.
    gates = [node.attr("num_split") for node in inside if node.op == "Split" and "Sigmoid" in names]
    named = (kind for cell, kind in _CELLS.items() if f"{cell}_cell" in names)
    return next(named, {4: "LSTM", 3: "GRU"}.get(gates[0] if gates else 0, "Loop"))
