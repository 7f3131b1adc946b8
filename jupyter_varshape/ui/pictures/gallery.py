"""A result as its input beside its outputs, and several as a gallery with their failures."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import ceil, floor, prod

import numpy as np
from PIL import Image

from jupyter_varshape.errors import VarshapeError
from jupyter_varshape.pipeline.finish.original import Original
from jupyter_varshape.pipeline.outputs import Postprocessing
from jupyter_varshape.pipeline.results import Outputs, Result
from jupyter_varshape.pipeline.running.run import Run
from jupyter_varshape.ui.document import Block, Callout, Document, Paragraph, Section
from jupyter_varshape.ui.formats import shape_text
from jupyter_varshape.ui.pictures import drawing
from jupyter_varshape.ui.pictures.drawing import Array
from jupyter_varshape.ui.pictures.tiles import Tile, input_tile, tile

RESULTS_SHOWN = 12
LARGE, SMALL = 260, 140  # a picture's longer side, in pixels
_OUTPUTS_SHOWN = {LARGE: 16, SMALL: 3}
_FAILURES_SHOWN = 5
_MOST_PIXELS_READ = 1 << 26
_PREVIEW = "A preview of a run's first results. Loop over it, or save it, to get them all."


def document_of(shown: Result | Outputs | Run | Sequence[Result]) -> Document:
    if isinstance(shown, Result):
        return Document(of_result(shown))
    if isinstance(shown, Outputs):
        return Document(of_call(shown))
    if isinstance(shown, Run):
        return Document(*of_run(shown))
    return Document(*of_results(shown, [each for each in shown if each.error], len(shown)))


def of_result(result: Result, side: int = LARGE) -> Block:
    if result.outputs is None:
        return Callout("fails", f"{result.key}: {result.error}")
    label = f", labelled {result.label}" * (result.label is not None)
    return _card(f"{result.key}{label}", _tiles(result.outputs, result.original, side))


def of_call(outputs: Outputs, title: str = "", *, with_input: bool = True) -> Block:
    """Of a batch, the first sample. What is in a file, or still to be computed by Dask, is only named."""
    original, arrays, count = outputs.originals[0], {}, 1
    elsewhere = {
        name: each for name, each in outputs.items() if isinstance(each, np.memmap) or hasattr(each, "chunks")
    }
    for name in (name for name in outputs if name not in elsewhere):
        arrays[name] = array = np.asarray(outputs[name])
        if (axis := _batch_axis(original, name, array.ndim)) is not None and array.shape[axis]:
            arrays[name], count = array.take(0, axis), array.shape[axis]
    title = f"{title} The first of {count:,}.".strip() if count > 1 else title
    undrawn = [
        Paragraph(f"{name} {shape_text(each.shape)}, not in memory") for name, each in elsewhere.items()
    ]
    return _card(title, [*_tiles(arrays, original, LARGE, with_input), *undrawn])


def of_results(results: Sequence[Result], failures: Sequence[Result], count: int) -> list[Block]:
    """`count` is the number of all, of which these are the first. Only one failure is explained in full."""
    cards = [of_result(each, SMALL) for each in results if each.outputs is not None][:RESULTS_SHOWN]
    headlines = (
        replace(each, error=str(each.error).partition("\n")[0]) for each in failures[1:_FAILURES_SHOWN]
    )
    failed = [of_result(each) for each in [*failures[:1], *headlines]]
    more = count - len(cards) - len(failed)
    return [Section("vs-gallery", cards), *failed, *[Paragraph(f"And {more:,} more.", "quiet")] * (more > 0)]


def of_run(run: Run, worded: Callable[[str], str] = str) -> list[Block]:
    """A run that has not begun shows what it will give first. `worded` may put advice in other words."""
    first, summary = run.first(RESULTS_SHOWN), run.summary
    failures = summary.first_failures if summary.items else [each for each in first if each.error]
    failures = [replace(each, error=worded(str(each.error))) for each in failures]
    has_begun = summary.items or summary.saved_before
    words = repr(summary) if has_begun else _PREVIEW if first else repr(run)
    totals = " ".join(line for line in words.splitlines() if not line.startswith(" "))
    return [Paragraph(worded(totals)), *of_results(first, failures, summary.items)]


def _card(title: str, tiles: Sequence[Block]) -> Block:
    return Section("vs-card", [*[Paragraph(title, "heading")] * bool(title), Section("vs-tiles", tiles)])


def _batch_axis(original: Original, name: str, rank: int) -> int | None:
    """A call on one sample gives outputs without it."""
    if not original.route or name not in original.route.analysis.outputs:
        return None
    port = original.route.analysis.outputs[name]
    port = original.route.postprocessing.get(name, Postprocessing()).port_after(port)
    return port.batch_axis if len(port.roles) == rank else None


def _tiles(
    outputs: Mapping[str, Array], original: Original, side: int, with_input: bool = True
) -> list[Block]:
    source = _Input.of(original, side)
    found: list[Block] = [source.tile] if source and with_input else []
    for name, array in list(outputs.items())[: _OUTPUTS_SHOWN[side]]:
        axes = (original.route and original.route.output_axes.get(name)) or ""
        under = source.under(name, dict(zip(axes, array.shape, strict=False))) if source else None
        found.append(tile(name, array, tuple(axes), side, under and drawing.fitted(under, side)))
    if (more := len(outputs) - _OUTPUTS_SHOWN[side]) > 0:
        found.append(Paragraph(f"and {more} more", "quiet"))
    return found


@dataclass(frozen=True)
class _Input:
    original: Original
    tile: Tile
    lengths: dict[str, int]  # by role

    @classmethod
    def of(cls, original: Original, side: int) -> _Input | None:
        with suppress(VarshapeError):  # its file may have gone since it ran
            if original.read and original.route and prod(original.raw_size) <= _MOST_PIXELS_READ:
                array, axes = original.read(), original.route.input_axes or ""
                return cls(
                    original, input_tile(array, tuple(axes), side), dict(zip(axes, array.shape, strict=False))
                )
        return None

    def under(self, output: str, lengths: Mapping[str, int]) -> Image.Image | None:
        """The part of the input's picture that an output of these lengths lies over."""
        picture, route = self.tile.content, self.original.route
        if not (
            isinstance(picture, Image.Image) and route and {"H", "W"} <= self.lengths.keys() & lengths.keys()
        ):
            return None
        if route.restores:
            return picture
        spans = {
            each.role: np.array([each.start, each.start + each.step * lengths[each.role]], float)
            / self.lengths[each.role]
            for each in self.original.overlays(output)
            if not each.is_reversed and each.role in self.lengths
        }
        if spans.keys() != lengths.keys() - {"C"}:
            return None
        if any(abs(span.mean() - 0.5) > 0.01 for role, span in spans.items() if role not in "HW"):
            return None  # the two middle slices are not the same one
        (left, right), (top, bottom) = spans["W"] * picture.width, spans["H"] * picture.height
        return picture.crop((floor(left + 1e-3), floor(top + 1e-3), ceil(right - 1e-3), ceil(bottom - 1e-3)))
