"""Writes the graphs in this folder, so that the tests need no JAX. Run it where JAX is installed."""

from pathlib import Path

import jax
import numpy as np
import tensorflow as tf
from jax.experimental import jax2tf
from jaxlib.mlir.dialects import stablehlo

jax.config.update("jax_traceback_in_locations_limit", 0)
jax.config.update("jax_use_shardy_partitioner", False)

OPEN = (None, None, None, 3)
MODULES = {
    "fixed": ((1, 8, 8, 3), None, ()),
    "fixed_in_old_bytecode": ((1, 8, 8, 3), None, ()),
    "open_batch": ((None, 8, 8, 3), "b, ...", ()),
    "open": (OPEN, "b, 4*h, w, 3", ("w >= 5", "w <= 2*h + 6")),
    "tied": (OPEN, "b, 4*h, h + 2*w, 3", ()),
    "open_but_saved_fixed": ((1, 8, 8, 3), "b, 4*h, 2*w + 2, _", ()),
}


def network(weights, x):
    n, h, w, c = x.shape
    return jax.nn.relu(x.reshape(n, h // 4, 4, w, c).mean(2) @ weights)


for name, (shape, polymorphic, constraints) in MODULES.items():
    converted = jax2tf.convert(
        network,
        polymorphic_shapes=[None, polymorphic],
        polymorphic_constraints=constraints,
        with_gradient=False,
    )
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, shape, "x")
        tf.identity(converted(tf.constant(np.ones((3, 2), "float32")), x), "y")
    proto = graph.as_graph_def()
    for node in proto.node:
        if node.op == "XlaCallModule":
            version = "0.9.0" if "old" in name else "1.5.0"
            with jax.interpreters.mlir.make_ir_context() as context:
                module = stablehlo.deserialize_portable_artifact(context, node.attr["module"].s)
                node.attr["module"].s = stablehlo.serialize_portable_artifact(module, version)
    Path(__file__).with_name(f"{name}.pb").write_bytes(proto.SerializeToString())
