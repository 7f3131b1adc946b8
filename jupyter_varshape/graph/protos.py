"""TensorFlow's file messages, without TensorFlow."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from tensorboard.compat.proto.attr_value_pb2 import AttrValue
from tensorboard.compat.proto.function_pb2 import FunctionDef
from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorboard.compat.proto.meta_graph_pb2 import MetaGraphDef
from tensorboard.compat.proto.node_def_pb2 import NodeDef
from tensorboard.compat.proto.op_def_pb2 import OpDef, OpList
from tensorboard.compat.proto.tensor_pb2 import TensorProto
from tensorboard.compat.proto.types_pb2 import DataType

__all__ = [
    "AttrValue", "DataType", "FunctionDef", "GraphDef", "MetaGraphDef", "NodeDef", "OpDef", "OpList",
    "SavedModel", "TensorProto",
]  # fmt: skip


def _saved_model_message() -> Any:
    """The one message that TensorBoard does not ship."""
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(
        name="jupyter_varshape.proto",
        package="jupyter_varshape",
        syntax="proto3",
        dependency=[MetaGraphDef.DESCRIPTOR.file.name],
    )
    fields = file.message_type.add(name="SavedModel").field
    fields.add(name="saved_model_schema_version", number=1, type=field.TYPE_INT64, label=field.LABEL_OPTIONAL)
    fields.add(
        name="meta_graphs",
        number=2,
        type=field.TYPE_MESSAGE,
        label=field.LABEL_REPEATED,
        type_name=f".{MetaGraphDef.DESCRIPTOR.full_name}",
    )
    described = descriptor_pool.Default().AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(described.message_types_by_name["SavedModel"])


SavedModel = _saved_model_message()
