"""Running a graph once, on the CPU, without leaving anything behind in the process."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import tensorflow as tf

from jupyter_varshape.bridge.importing import start_devices


@contextmanager
def session_of(graph_def: bytes) -> Iterator[Any]:
    start_devices()  # or the session would make the process's thread pools
    config = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0
    with tf.Graph().as_default():
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(graph_def), name="")
        with tf.compat.v1.Session(config=config) as session:
            yield session
