"""What a graph does with its input, as far as that bears on how to feed it."""

from functools import cached_property

import numpy as np

from jupyter_varshape.graph.nodes import Node
from jupyter_varshape.pipeline.contract import Contract
from jupyter_varshape.pipeline.independence import keeps_samples_apart
from jupyter_varshape.symbolic.evaluate import substitute_all

_KEEP_THE_SCALE = ("Identity", "Cast", "Transpose", "Add", "AddV2", "Sub", "ResizeBilinear", "EnsureShape")
_PIXEL_DIVISORS = (127, 256)


class Habits:
    def __init__(self, contract: Contract) -> None:
        self.contract, self.walk = contract, contract.analysis.walk

    @cached_property
    def keeps_samples_apart(self) -> bool:
        """Whether each sample of a batch gets the result that it would get alone."""
        ports = [*self.contract.inputs.values(), *self.contract.outputs.values()]
        batches = self.contract.symbols_on("N")
        if not ports or not all(port.batch_length in batches for port in ports):
            return False
        batch, graph = next(iter(batches)), self.walk.graph
        shapes = {
            key: tuple(substitute_all(self.walk[name, 0].shape or (), dict.fromkeys(batches, batch)))
            for key, name in graph.inputs.items()
        }
        return keeps_samples_apart(graph, shapes, batch)

    @cached_property
    def rescales(self) -> bool:
        """Whether the first thing done to the image is to bring pixels from 0 to 255 down to about 1."""
        if self.contract.image is None:
            return False
        graph = self.walk.graph
        pixels = {graph.inputs[self.contract.image]}
        for name, node in graph.nodes.items():
            if any(source in pixels for source, _ in node.inputs):
                if node.op in _KEEP_THE_SCALE:
                    pixels.add(name)
                elif node.op in ("Mul", "RealDiv") and self._scales_pixels_down(node):
                    return True
        return False

    def _scales_pixels_down(self, node: Node) -> bool:
        low, high = _PIXEL_DIVISORS if node.op == "RealDiv" else sorted(1 / each for each in _PIXEL_DIVISORS)
        values = [value for ref in node.inputs if (value := self.walk[ref].value) is not None]
        numbers = [each for value in values for each in np.ravel(value)]
        return bool(numbers) and all(
            isinstance(each, int | float) and low <= each <= high for each in numbers
        )
