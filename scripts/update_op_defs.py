"""Writes the table of op definitions from the installed TensorFlow. Run it when TensorFlow gains ops."""

import tensorflow as tf
from tensorflow.core.framework.op_def_pb2 import OpList
from tensorflow.python.client.pywrap_tf_session import TF_GetAllOpList, TF_GetBuffer

from jupyter_varshape.graph.op_defs import REGISTRY_FILE

kept = OpList()
for op in sorted(OpList.FromString(TF_GetBuffer(TF_GetAllOpList())).op, key=lambda op: op.name):
    if not op.name.startswith("_") and "TPU" not in op.name:
        attrs = [{"name": a.name, "type": a.type, "default_value": a.default_value} for a in op.attr]
        kept.op.add(name=op.name, output_arg=op.output_arg, attr=attrs, is_stateful=op.is_stateful)
REGISTRY_FILE.write_bytes(kept.SerializeToString(deterministic=True))
print(f"{len(kept.op)} ops of TensorFlow {tf.__version__}")
