"""TFRecord files of encoded images: `tf.train.Example`s under the usual feature names, or bare images."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from typing import Any

from google.protobuf.message import DecodeError

from jupyter_varshape.bridge.importing import import_tensorflow
from jupyter_varshape.data.item import Counted, Item
from jupyter_varshape.paths import AnyPath

_IMAGE_FEATURES = ("image/encoded", "image", "image_raw", "image_bytes", "encoded", "img", "img_raw")
_LABEL_FEATURES = ("image/class/label", "label", "labels", "class", "target")
_NAME_FEATURES = ("image/filename", "filename", "file_name", "image_name")


def read_tfrecords(paths: Iterable[AnyPath]) -> Counted:
    """The records of these files. Damage ends a file with one bad item, and the next file goes on."""
    return Counted(_records(paths), 0)


def _records(paths: Iterable[AnyPath]) -> Iterator[Item]:
    tf = import_tensorflow()
    indices = count()
    for path in paths:
        records = tf.data.TFRecordDataset(str(path), "GZIP" if path.suffix.lower() == ".gz" else "")
        try:
            for record in records.as_numpy_iterator():
                try:
                    features = tf.train.Example.FromString(record).features.feature
                except DecodeError:
                    features = {}
                yield _item(next(indices), features) if features else Item(next(indices), record)
        except tf.errors.OpError as error:
            mend = "Copy it again, or, if it is compressed, end its name in .gz."
            yield Item(next(indices), error=f"{path} cannot be read to its end ({error.message}). {mend}")


def _item(index: int, features: Mapping[str, Any]) -> Item:
    name = _value(features, _NAME_FEATURES)
    key = name.decode(errors="replace") if isinstance(name, bytes) else index
    image = _value(features, _IMAGE_FEATURES)
    if not isinstance(image, bytes):
        return Item(
            key,
            error=f"The record has no encoded image under {', '.join(_IMAGE_FEATURES)}; it has "
            f"{', '.join(sorted(features))}. Parse the records with tf.data, and pass that dataset.",
        )
    return Item(key, image, _value(features, _LABEL_FEATURES))


def _value(features: Mapping[str, Any], names: Iterable[str]) -> object:
    for name in names:
        if name in features and (kind := features[name].WhichOneof("kind")):
            values = tuple(getattr(features[name], kind).value)
            return values[0] if len(values) == 1 else values
    return None
