"""Inference-time folding."""

import numpy as np

from jupyter_varshape.graph.inline import Library
from jupyter_varshape.graph.nodes import Graph


def fold(
    graph: Graph, weights: dict[str, np.ndarray], library: Library
) -> tuple[Graph, dict[str, np.ndarray]]:
    return graph, weights
