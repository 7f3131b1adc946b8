"""The user's handle on a model. It delegates, and computes nothing."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal

from jupyter_varshape.analysis.accepted import Axis
from jupyter_varshape.analysis.geometry.fields import Field
from jupyter_varshape.analysis.lengths import Lengths
from jupyter_varshape.analysis.memory.budget import Amount, budget
from jupyter_varshape.bridge.importing import import_tensorflow
from jupyter_varshape.errors import ModelError
from jupyter_varshape.explain.answers import Answers
from jupyter_varshape.explain.explanation import Verdict
from jupyter_varshape.explain.memory_needs import MemoryNeeds
from jupyter_varshape.explain.table import Row, as_frame
from jupyter_varshape.formats.dtypes import exact_dtypes, first_sample
from jupyter_varshape.formats.reading import is_current
from jupyter_varshape.formats.source import Source
from jupyter_varshape.graph.nodes import Graph
from jupyter_varshape.pipeline.prepare.step_rows import step_notes, with_step_rows
from jupyter_varshape.recipe import Recipe
from jupyter_varshape.rewrite.change import Change
from jupyter_varshape.rewrite.rewriting import Rewriting
from jupyter_varshape.runtime.resolver import CACHE_SIZE, Resolver
from jupyter_varshape.runtime.stats import Stats
from jupyter_varshape.symbolic.region import Direction
from jupyter_varshape.symbolic.sizeset import SizeSet

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from jupyter_varshape.pipeline.pipeline import Pipeline
    from jupyter_varshape.pipeline.results import Outputs
    from jupyter_varshape.pipeline.running.run import Run
    from jupyter_varshape.pipeline.tiled.tiler import Tiler


def load(
    source: Any,
    spec: str = "",
    *,
    signature: str | None = None,
    tags: str | Sequence[str] = (),
    outputs: str | Sequence[str] = (),
    model_layout: str | None = None,
    policy: str = "auto",
    device: str | None = None,
    jit: bool = False,
    cache_size: int = CACHE_SIZE,
) -> Model:
    """Reads and analyses a model. Its weights are read, and TensorFlow is imported, when it first runs.

    `source` is a SavedModel, a frozen graph or a .keras file, or a Keras model, tf.Module or tf.function.
    `spec` is the text of a %%varshape cell, such as "(N, C, H?, W?)". Without it, the saved signature serves.
    """
    return Model(
        Recipe(source, spec, signature, tags, outputs, model_layout, policy, device, jit, cache_size)
    )


class Model:
    """Sizes are given by axis name. A batch axis left out is 1, and another is any size that works."""

    def __init__(self, recipe: Recipe, earlier: Model | None = None) -> None:
        source, rewriting = recipe.prepare(
            (earlier._recipe, earlier.source, earlier._rewriting) if earlier else None
        )
        self.source: Source = source
        self._rewriting: Rewriting = rewriting
        self._recipe: Recipe = recipe.anchored()
        self._typed: dict[tuple[tuple[str, str], ...], Model | None] = {(): None}
        self.name: str = self.source.name
        self.analysis: Answers = self._rewriting.analysis
        self._accepted, self._step_notes = self.analysis.accepted, step_notes(self.analysis)
        self.memory_needs = MemoryNeeds(self.analysis, lambda: rewriting.on_a_cpu)
        if recipe.running != Recipe(None).running:
            self.resolver  # noqa: B018  (a wrong option is refused now, not at the first call)

    def __repr__(self) -> str:
        inputs = ", ".join(f"{key}: {text}" for key, text in self.inputs.items())
        return f"<Model {self.name} {inputs}. {self.summary}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._recipe.pinned(self.source),)

    def reload(self, spec: str | None = None, **options: Any) -> Model:
        """The model as it is on disk now, under another spec or other options of `load` if any are given."""
        recipe = self._recipe.changed(spec, options)
        return Model(recipe, self if is_current(self.source, recipe.source) else None)

    def tap(self, *layers: str) -> Model:
        """A model that returns these layers, by their names in the table, and nothing that follows them."""
        return Model(self._recipe.tapped(layers), self)

    @property
    def summary(self) -> str:
        """The sentence that says which sizes work."""
        return self.analysis.summary

    @property
    def notes(self) -> list[str]:
        return [*self._rewriting.notes, *self._step_notes]

    @property
    def inputs(self) -> dict[str, str]:
        return {key: self.analysis.declared_text(key) for key in self.analysis.inputs}

    @property
    def axes(self) -> dict[str, Axis]:
        return self._accepted.described

    @property
    def default_sizes(self) -> dict[str, int]:
        """The size that a table shows unless it is told another."""
        return _named(self._accepted.defaults)

    def check(self, /, **sizes: int) -> Verdict:
        """The verdict: `.status`, `.layer`, `.nearest`, `.peak`, and the explanation as `str()`."""
        return self.analysis.verdict(self._accepted.read(sizes), self.memory_needs.peak_of)

    def accepts(self, /, **sizes: int) -> bool:
        return self.check(**sizes).status == "ok"

    def sizes(self, axis: str, /, **others: int) -> SizeSet:
        """The accepted sizes of one axis: a set, which may be endless."""
        return self.analysis.sizes(self._accepted.axis(axis), self._accepted.read(others))

    def nearest(self, /, direction: Direction = "nearest", **sizes: int) -> dict[str, int]:
        """The closest accepted size. `direction` may be "up" or "down"."""
        return _named(self._accepted.require_nearest(self._accepted.read(sizes), direction))

    def input_shapes(self, /, **sizes: int) -> dict[str, tuple[int, ...] | None]:
        return self.analysis.input_shapes(self._accepted.complete(self._accepted.read(sizes)))

    def output_shapes(self, /, **sizes: int) -> dict[str, Lengths]:
        """None stands for a length that the data decides, or that follows from an axis left out."""
        return self.analysis.output_shapes(self._accepted.read(sizes))

    def peak_bytes(self, /, **sizes: int) -> int | None:
        """The most memory that a call adds, weights aside. None if the sizes alone do not decide that."""
        peak = self.memory_needs.peak(self._accepted.read(sizes))
        return None if peak.unknown_at else peak.bytes

    def largest(self, /, memory: Amount | None = None, **sizes: int) -> dict[str, int]:
        """The largest accepted sizes of the axes left out that fit in `memory`, or else in what is free."""
        return _named(self.memory_needs.largest(budget(memory), self._accepted.read(sizes)))

    def receptive_field(self, layer: str | None = None, /, **sizes: int) -> dict[str, Field]:
        """What one position of a layer or output can depend on, by axis; by default the widest output's."""
        return self.analysis.receptive_field(layer, self._accepted.read(sizes))

    def status_map(self, /, **sizes: Any) -> np.ndarray:
        """The status at many sizes at once. The arrays of sizes broadcast against each other."""
        return self.analysis.status_map({self._accepted.axis(name): size for name, size in sizes.items()})

    def rows(self, /, level: str = "layer", **sizes: int) -> list[Row]:
        """The table as plain records."""
        columns, _ = with_step_rows(self.analysis, level, self._accepted.read(sizes))
        return list(map(Row, *columns.values()))

    def table(self, /, level: str = "layer", **sizes: int) -> pd.DataFrame:
        """A row per layer, or with level="op" per op. `.attrs` has the totals and the sizes."""
        columns, shown = with_step_rows(self.analysis, level, self._accepted.read(sizes))
        return as_frame(columns, _named(shown))

    @property
    def change_rows(self) -> list[Change]:
        return self._rewriting.changes

    @property
    def changes(self) -> pd.DataFrame:
        """What was rewritten, and why."""
        import pandas as pd

        return pd.DataFrame(self.change_rows, columns=list(Change._fields))

    @property
    def graph(self) -> Graph:
        return self._rewriting.graph

    @cached_property
    def resolver(self) -> Resolver:
        return Resolver(self.source, self.graph, *self._recipe.running)

    @property
    def stats(self) -> Stats:
        return self.resolver.stats

    def concrete(self, /, **sizes: int) -> Any:
        """A tf ConcreteFunction for exactly this size."""
        return self.resolver.concrete(self.analysis.shapes_to_run(self._accepted.read(sizes)))

    def warm_up(self, sizes: Iterable[Mapping[str, int]], progress: bool = True) -> None:
        """Builds the functions for these sizes ahead of their first calls."""
        shapes = [self.analysis.shapes_to_run(self._accepted.read(each)) for each in sizes]
        self.resolver.warm_up(shapes, progress)

    def __call__(self, inputs: Any, /, **options: Any) -> dict[str, Any]:
        """Runs a batch or a single sample; for several inputs, a dict of them. Gives a dict of tensors.

        The dict's `to_original` maps coordinates back to the original image, as a result of `run` does.

        Options, which `run` and `export` share:
            on_mismatch: for a size that is not accepted, "error" (the default), "pad" or "resize".
            pad_mode, pad_value: "constant" and 0, or "edge", "reflect" or "symmetric". Or a dict by input.
            restore: True lays spatial outputs over the original, at its size.
            preprocess, postprocess: False skips that line of the spec.
            constants: a dict with one value, for all samples, of each input that the data does not give.
            check: False hands the input to TensorFlow whatever the verdict.
            source_layout: the order of an image array's axes, where that is not the expected one.
            max_pixels: larger images are refused from their headers.
            memory: what the work may add, such as "2GB". What would not fit is tiled.
        """
        pipeline = self._typed_for(inputs).pipeline.with_options(options)
        from jupyter_varshape.pipeline.calling import call

        return call(pipeline, self.tiler, inputs)

    def run(
        self,
        source: Any,
        *,
        root: str | PathLike[str] | None = None,
        buckets: int | None = None,
        batch: int | None = None,
        progress: bool | Literal["bar"] = True,
        **options: Any,
    ) -> Run:
        """The result of each item, lazily and in order: `.key`, `.outputs`, `.error` and `.label`.

        Args:
            source: a folder, glob, list file, TFRecords, array, dataset or any iterable of samples.
            root: the folder that the paths in a list or list file start from.
            buckets: feed at most this many shapes, chosen from the data. No result changes.
            batch: how many items run together, whatever their sizes, in place of what is fastest.
            progress: show a progress bar, the plan of the buckets and, unless "bar", the closing summary.
            options: those of a call, such as on_mismatch="pad" and restore=True.
        """
        first, source = first_sample(source) if self.source.guesses_dtypes else (None, source)
        model = self._typed_for(first)
        pipeline = model.pipeline.with_options(options)
        from jupyter_varshape.pipeline.running.run import Run

        return Run(pipeline, model.tiler, source, root=root, buckets=buckets, batch=batch, progress=progress)

    def tiled(
        self,
        source: Any,
        out: str | PathLike[str] | None = None,
        *,
        overwrite: bool = False,
        progress: bool = True,
        **options: Any,
    ) -> Outputs:
        """What a call would give, as arrays, computed by regions within `memory=`.

        Args:
            source: an array, a memory map, a Zarr or Dask array, or a file; for several inputs, a dict.
            out: a .tif, .zarr or .npy, or a folder for several outputs. Without it the results are in memory.
            overwrite: replace those files.
            progress: show the plan and a progress bar.
            options: those of a call, such as memory="1GB" and on_mismatch="pad".
        """
        import_tensorflow()
        from jupyter_varshape.pipeline.tiled.request import tiled

        return tiled(self, source, out, overwrite, progress, options)

    def export(
        self,
        path: str | PathLike[str],
        *,
        overwrite: bool = False,
        warm_up: Iterable[Mapping[str, int]] = (),
        **options: Any,
    ) -> None:
        """Writes a SavedModel that needs only TensorFlow. The options of a call become part of its graph.

        `overwrite` replaces an earlier export. `warm_up` has the sizes of Serving's warm-up requests.
        """
        pipeline = self.pipeline.with_options(options)
        from jupyter_varshape.export.saving import export

        export(pipeline, path, overwrite, warm_up)

    def _typed_for(self, inputs: Any) -> Model:
        """A function that declares no dtypes is traced again for integers, if it takes them."""
        if not self.source.guesses_dtypes or self.analysis.steps:
            return self
        if (dtypes := exact_dtypes(self.source, inputs)) not in self._typed:
            self._typed[dtypes] = None
            with suppress(ModelError):
                typed = self._typed[dtypes] = Model(self._recipe.typed(dtypes))
                typed.resolver.stats = self.stats
        return self._typed[dtypes] or self

    @cached_property
    def pipeline(self) -> Pipeline:
        import_tensorflow()
        from jupyter_varshape.pipeline.pipeline import Pipeline

        return Pipeline(self.analysis, self.resolver, self._step_notes)

    @cached_property
    def tiler(self) -> Tiler:
        pipeline = self.pipeline
        from jupyter_varshape.pipeline.tiled.tiler import Tiler

        return Tiler(pipeline, self.memory_needs)


def _named(sizes: Mapping[Any, int]) -> dict[str, int]:
    return {str(axis): size for axis, size in sizes.items()}
