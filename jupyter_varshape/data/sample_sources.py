"""Sources for models that take more or other than one image: sequences, volumes, sound, encoded files."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import length_hint
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jupyter_varshape.analysis.port import Port
from jupyter_varshape.data.decoder import Decoder, FileSample
from jupyter_varshape.data.file_names import (
    ARRAY_EXTENSION,
    AUDIO_EXTENSION,
    IMAGE_EXTENSION,
)
from jupyter_varshape.data.files import read_path
from jupyter_varshape.data.in_memory import (
    PATH_TYPES,
    is_array,
    is_stream,
    labelled_elements,
    path_or_encoded,
    to_array,
)
from jupyter_varshape.data.item import Counted, Item
from jupyter_varshape.data.list_file import lists_files, read_frame
from jupyter_varshape.data.readers.opening import array_in
from jupyter_varshape.data.readers.stored import MAX_PIXELS
from jupyter_varshape.data.sources import PathLike, anchored
from jupyter_varshape.errors import InputError
from jupyter_varshape.paths import AnyPath, locate
from jupyter_varshape.spec.steps import Step


def read_samples(
    source: object,
    ports: Mapping[str, Port],
    image: str | None = None,
    *,
    root: PathLike | None = None,
    steps: Sequence[Step] = (),
    max_pixels: int = MAX_PIXELS,
) -> Counted:
    """Samples such as sequences and volumes, as dicts of arrays or `FileSample`s without a batch axis.

    The source is one sample, a batch, or an iterable of samples or of (sample, label), each with or without
    a batch axis of 1. For several inputs, a sample or a batch is a dict. For one, the source may be a path,
    as for images. The input that `image` names is passed on as it is, but for a path, which is anchored.
    """
    source, folder = anchored(source, root)
    decoders = {name: Decoder.for_input(port, steps, max_pixels) for name, port in ports.items()}

    def part(name: str, value: Any) -> Any:
        if name == image:
            return locate(value, folder) if isinstance(value, PATH_TYPES) else value
        if ports[name].dtype != "string" and (file := _file_in(value, folder)) is not None:
            return FileSample.of(file, decoders[name])
        return _unbatched(value, name, ports[name])

    def sample(item: Item) -> Item:
        data = (
            item.data if isinstance(item.data, Mapping) or len(ports) > 1 else dict.fromkeys(ports, item.data)
        )
        try:
            if not isinstance(data, Mapping) or not data.keys() >= ports.keys():
                raise InputError(f"The sample lacks an input. Give a dict with {', '.join(ports)}.")
            return replace(item, data={name: part(name, data[name]) for name in ports})
        except InputError as error:
            return replace(item, data=None, error=str(error))

    items = _raw_samples(source, folder, ports, image, decoders)
    samples = (item if item.error else sample(item) for item in items)
    return Counted(samples, length_hint(items), items.passed_over)


def read_encoded(source: PathLike, root: PathLike | None, name: str) -> Counted:
    """The images at a path, as samples for a model that decodes them itself."""

    def sample(item: Item) -> Item:
        if item.error:
            return item
        try:
            encoded = item.data.read_bytes() if isinstance(item.data, AnyPath) else item.data
        except OSError as error:
            return replace(item, data=None, error=f"The file cannot be read ({error}). Check its rights.")
        return replace(item, data={name: to_array(encoded)})

    items = read_path(*anchored(source, root), f"(?:{IMAGE_EXTENSION}|{AUDIO_EXTENSION})")
    return Counted(map(sample, items), length_hint(items), items.passed_over)


def _raw_samples(
    source: Any,
    folder: AnyPath,
    ports: Mapping[str, Port],
    image: str | None,
    decoders: Mapping[str, Decoder],
) -> Counted:
    takes_files = [port.dtype != "string" for port in ports.values()] == [True]
    if isinstance(source, AnyPath | bytes) and not takes_files:
        raise InputError(
            "Files can be read only for a model with one input, of numbers or of encoded images. Give the "
            "other inputs as constants=, or give a dict for each sample."
        )
    if isinstance(source, AnyPath):
        ((port, decoder),) = zip(ports.values(), decoders.values(), strict=True)
        array = array_in(source)
        if array is None or port.sample_rank is None or array.ndim != port.sample_rank + 1:
            axes = decoder.axes or ""
            extension = IMAGE_EXTENSION if "H" in axes else AUDIO_EXTENSION if axes else ARRAY_EXTENSION
            return read_path(source, folder, extension)
        source = array
    if takes_files and lists_files(source):
        return read_frame(source, folder, True)
    if isinstance(source, bytes):
        source = [source]
    elif (
        is_array(source) and len(ports) == 1 and not (takes_files and np.asarray(source).dtype.kind in "OSU")
    ):
        source = dict.fromkeys(ports, source)
    if isinstance(source, Mapping):
        source = _rows(source, ports, image)
    items = (
        Item(str(sample) if takes_files and isinstance(sample, PATH_TYPES) else index, sample, label)
        for index, (sample, label) in enumerate(labelled_elements(source))
    )
    return Counted(items, 0 if is_stream(source) else length_hint(source))


def _file_in(value: Any, root: AnyPath) -> Any:
    """The path or the encoded bytes that a value is, if it is either."""
    if is_array(value) and np.ndim(value) == 0:
        value = np.asarray(value, object).item()
    value = path_or_encoded(value)
    if isinstance(value, PATH_TYPES):
        return locate(value, root)
    return value if isinstance(value, bytes) else None


def _rows(
    columns: Mapping[str, Any], ports: Mapping[str, Port], image: str | None
) -> list[Mapping[str, Any]]:
    """The samples in a dict that is either one sample or a batch."""
    rows: dict[str, Any] = {}
    for name, port in ports.items():
        column = columns.get(name)
        if isinstance(column, (bytes, *PATH_TYPES)) and (name == image or port.dtype != "string"):
            return [columns]
        if (
            name == image
            or _holds_paths(column, port)
            or (isinstance(column, list) and len(set(map(np.shape, column))) > 1)
        ):
            rows[name] = column
        elif (array := to_array(column)).dtype == object and array.ndim == 1 and port.sample_rank:
            rows[name] = array
        elif port.sample_rank is not None and array.ndim == port.sample_rank + 1:
            rows[name] = np.moveaxis(array, port.batch_axis or 0, 0)
        else:
            return [columns]
    lengths = {name: len(column) for name, column in rows.items()}
    if len(set(lengths.values())) > 1:
        raise InputError(f"The inputs hold different numbers of samples: {lengths}. Give as many of each.")
    return [dict(zip(rows, row, strict=True)) for row in zip(*rows.values(), strict=True)]


def _holds_paths(column: Any, port: Port) -> bool:
    return (
        port.dtype != "string"
        and isinstance(column, list)
        and any(isinstance(each, PATH_TYPES) for each in column)
    )


def _unbatched(sample: object, name: str, port: Port) -> NDArray[Any]:
    array, rank = to_array(sample), port.sample_rank
    if rank in (None, array.ndim):
        return array
    for axis in (port.batch_axis or 0, 0):
        if array.ndim - 1 == rank and array.shape[axis] == 1:
            return array.squeeze(axis)
    raise InputError(
        f"{name} has shape {array.shape}, but should have {rank} axes, and perhaps a batch axis of 1. "
        "Give one sample at a time; for a dataset, use unbatch()."
    )
