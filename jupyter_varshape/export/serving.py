"""What an export computes for one batch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from jupyter_varshape.analysis.port import Port
from jupyter_varshape.pipeline.feeder import Feeder, Network
from jupyter_varshape.pipeline.graph_call import call_in_graph
from jupyter_varshape.pipeline.handling import Handling
from jupyter_varshape.spec.steps import Step


@dataclass(frozen=True)
class Serving:
    feeder: Feeder
    network: Network
    handling: Handling

    def __call__(
        self, inputs: Mapping[str, Any], steps: Sequence[Step] = (), raw_size: Sequence[Any] = ()
    ) -> dict[str, tf.Tensor]:
        return call_in_graph(self.feeder, self.network, inputs, self.handling, steps, raw_size)


def spec_of(port: Port, open_batch: bool = False) -> tf.TensorSpec:
    lengths = port.lengths
    if lengths and open_batch and port.batch_axis is not None:
        lengths[port.batch_axis] = None
    return tf.TensorSpec(lengths, port.dtype)
