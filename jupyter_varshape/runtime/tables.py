"""Lookup tables of every kind, carried over from a session by their contents."""

import weakref
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import uuid4

import tensorflow as tf

from jupyter_varshape.bridge import private
from jupyter_varshape.graph.nodes import Node, make_node

_OWN_ATTRS = {
    "HashTableV2": (),
    "MutableHashTableV2": (),
    "MutableHashTableOfTensorsV2": ("value_shape",),
    "MutableDenseHashTableV2": ("value_shape", "initial_num_buckets", "max_load_factor"),
}
_ANONYMOUS = {f"Anonymous{op.removesuffix('V2')}": op for op in _OWN_ATTRS}
TABLE_OPS = frozenset([*_OWN_ATTRS, *_ANONYMOUS])


@dataclass(frozen=True)
class Contents:
    keys: Any
    values: Any
    reserved_keys: list[Any]  # a dense table's empty key and deleted key


def lasting(node: Node) -> Node:
    """An anonymous table would be a new and empty one in each run of a session."""
    if node.op not in _ANONYMOUS:
        return node
    attrs = {name: node.attr(name) for name in node.proto.attr if name[0] != "_"}
    return make_node(node.name, _ANONYMOUS[node.op], node.inputs, shared_name=node.name, **attrs)


def contents_of(node: Node, session: Any) -> Contents:
    table = session.graph.get_operation_by_name(node.name)
    exported = tf.raw_ops.LookupTableExportV2(
        table_handle=table.outputs[0], Tkeys=node.attr("key_dtype"), Tvalues=node.attr("value_dtype")
    )
    return Contents(*session.run([*exported, list(table.inputs)]))


class LookupTable(tf.saved_model.experimental.TrackableResource):  # type: ignore[misc]
    def __init__(self, node: Node, contents: Contents) -> None:
        super().__init__(device="CPU")
        node = lasting(node)
        key_dtype, value_dtype = node.attr("key_dtype"), node.attr("value_dtype")
        attrs = {name: node.attr(name) for name in _OWN_ATTRS[node.op]}
        attrs |= {"shared_name": f"table_{uuid4().hex}", "value_dtype": value_dtype}
        if contents.reserved_keys:
            attrs |= zip(["empty_key", "deleted_key"], contents.reserved_keys, strict=True)
        else:
            attrs["key_dtype"] = key_dtype
        self._make = partial(getattr(tf.raw_ops, node.op), **attrs)
        self._keys = tf.constant(contents.keys, key_dtype)
        self._values = tf.constant(contents.values, value_dtype)
        self._initialize()
        # As `_destroy_resource` this would be saved, and a signature would break once its model is dropped.
        weakref.finalize(self, _destroy, self.resource_handle).atexit = False

    def _create_resource(self) -> tf.Tensor:
        return self._make()

    def _initialize(self) -> None:
        # The import's shape function refuses the keys that a dense table exports, unless it cannot see them.
        keys = tf.compat.v1.placeholder_with_default(self._keys, None)
        tf.raw_ops.LookupTableImportV2(table_handle=self.resource_handle, keys=keys, values=self._values)


def _destroy(handle: tf.Tensor) -> None:
    with private.eager_mode():
        tf.raw_ops.DestroyResourceOp(resource=handle)
