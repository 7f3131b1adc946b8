"""Where the outputs of `tiled` go: a file, or a folder with a file for each."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from jupyter_varshape.data.lazy import UNNAMED, Placement, box_of
from jupyter_varshape.data.sinks import SUFFIXES, open_sink, sink_peak_bytes
from jupyter_varshape.errors import InputError
from jupyter_varshape.paths import AnyPath, locate
from jupyter_varshape.pipeline.finish.original import Original
from jupyter_varshape.pipeline.pipeline import Pipeline


class Destinations:
    """Unless the inputs came as a batch, the files have no batch axis."""

    def __init__(self, pipeline: Pipeline, out: AnyPath, is_batch: bool, overwrite: bool) -> None:
        self._pipeline, self._is_batch, self._overwrite = pipeline, is_batch, overwrite
        names = list(pipeline.outputs)
        if out.suffix.lower() in SUFFIXES:
            if len(names) > 1:
                raise InputError(
                    f"The model has {len(names)} outputs, {', '.join(names)}, and {out.name} holds one. "
                    "Name a folder, or load the model with outputs=."
                )
            self.paths = dict.fromkeys(names, out)
        elif out.suffix and not out.is_dir():
            raise InputError(
                f"{out.name} cannot be written by region. Name a .tif, a .zarr, a .npy or a folder."
            )
        else:
            self.paths = {name: out / f"{stem}{self._suffix(name)}" for name, stem in _stems(names).items()}

    def require_apart_from(self, sources: Iterable[Any]) -> None:
        """Whatever `overwrite` says, since that is meant for earlier results."""
        read = list(filter(None, map(_file_of, sources)))
        for path in self.paths.values():
            if isinstance(path, Path) and path.exists() and any(map(path.samefile, read)):
                raise InputError(
                    f"{path} is the source, which the result would replace. Choose another path."
                )

    def _suffix(self, name: str) -> str:
        return ".tif" if str(self._pipeline.route.output_axes[name]).endswith(("HW", "HWC")) else ".npy"

    def _dropped(self, name: str, shape: tuple[int, ...]) -> int | None:
        axis = self._pipeline.outputs[name].batch_axis
        return axis if axis is not None and not self._is_batch and shape[axis] == 1 else None

    def _described(self, name: str, shape: tuple[int, ...]) -> tuple[tuple[int, ...], str | None]:
        axes, batch = self._pipeline.route.output_axes[name], self._pipeline.outputs[name].batch_axis
        if (dropped := self._dropped(name, shape)) is not None:
            return _without(shape, dropped), axes
        return shape, axes if axes is None or batch is None else f"{axes[:batch]}N{axes[batch:]}"

    def peak_bytes(self, name: str, shape: tuple[int, ...], dtype: Any, region: tuple[int, ...]) -> int:
        if (dropped := self._dropped(name, shape)) is not None:
            region = _without(region, dropped)
        own, axes = self._described(name, shape)
        return sink_peak_bytes(self.paths[name], own, dtype, axes or UNNAMED * len(own), region)

    def sink(
        self, name: str, shape: tuple[int, ...], dtype: Any, placement: Placement, files: ExitStack
    ) -> Any:
        own, axes = self._described(name, shape)
        sink = files.enter_context(open_sink(self.paths[name], own, dtype, axes, placement, self._overwrite))
        dropped = self._dropped(name, shape)
        return sink if dropped is None else _WithBatch(sink, shape, dropped)

    def arrays(self) -> dict[str, Any]:
        """The files, opened so that they are read only where they are looked at."""
        return {name: _reopened(Path(str(path))) for name, path in self.paths.items()}


def has_the_inputs_grid(original: Original, name: str, restores: bool) -> bool:
    """Whether each position of an output lies on the same position of the image."""
    along = [each for each in original.overlays(name) if each.role in "HW"]
    is_image = [each.role for each in along] == ["H", "W"]
    return is_image and (
        restores or all((each.start, each.step, each.is_reversed) == (0, 1, False) for each in along)
    )


class _WithBatch:
    def __init__(self, sink: Any, shape: tuple[int, ...], axis: int) -> None:
        self._sink, self._shape, self._axis = sink, shape, axis

    def __setitem__(self, key: Any, values: np.ndarray) -> None:
        self._sink[_without(box_of(key, self._shape)[0], self._axis)] = values.squeeze(self._axis)


def _file_of(source: Any) -> Path | None:
    """Of a path, a memory map or a Zarr array."""
    if isinstance(source, np.memmap):
        source = source.filename
    elif hasattr(source, "store_path"):
        source = getattr(source.store, "root", None)
    path = locate(source) if isinstance(source, str | os.PathLike) else None
    return path if isinstance(path, Path) and path.exists() else None


def _without(items: tuple[Any, ...], axis: int) -> tuple[Any, ...]:
    return (*items[:axis], *items[axis + 1 :])


def _stems(names: list[str]) -> Mapping[str, str]:
    stems: dict[str, str] = {}
    for name in names:
        stem = re.sub(r"[^\w-]", "_", name) or "_"
        while stem.casefold() in map(str.casefold, stems.values()):
            stem += "_"
        stems[name] = stem
    return stems


def _reopened(path: Path) -> Any:
    if path.suffix.lower() == ".npy":
        return np.load(path, mmap_mode="r")
    if path.suffix.lower() == ".zarr":
        import zarr

        return zarr.open_array(str(path), mode="r")
    import tifffile

    return tifffile.memmap(path, mode="r")
