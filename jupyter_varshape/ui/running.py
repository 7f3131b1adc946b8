"""What the commands that run a model on data do. Importing this imports TensorFlow."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import Any, cast

import numpy as np

from jupyter_varshape.model import Model
from jupyter_varshape.pipeline.results import Outputs, Result
from jupyter_varshape.pipeline.running.run import Run
from jupyter_varshape.ui.document import Block, Paragraph
from jupyter_varshape.ui.pictures import gallery

_LAYERS_SHOWN = 8


class Results(list[Result]):
    """A list that a notebook shows as a gallery."""


def to_the_end(
    run: Run, work: Callable[[], object], closing: str, worded: Callable[[str], str], can_resume: bool
) -> list[Block]:
    """An interrupt ends the work, and is no error."""
    try:
        work()
    except KeyboardInterrupt:
        closing = (
            f"The run stopped after {run.summary.items:,}. {closing}" + " Add --resume to go on." * can_resume
        )
    has_begun = run.summary.items or run.summary.saved_before
    return [*(gallery.of_run(run, worded) if has_begun else []), Paragraph(closing, "heading")]


def inside(
    model: Model, data: object, layers: Sequence[str] | None, options: Mapping[str, Any]
) -> list[Block]:
    """The input, the outputs and these layers."""
    blocks = [gallery.of_call(cast(Outputs, model(data, **options)))]
    # With the outputs' own layers, the tap accepts what the model does, and so pads as it did.
    last = [model.analysis.layer_of(name) for name, _ in model.graph.outputs.values()]
    last = [name for name in last if name in model.analysis.table("layer").groups]
    if layers := layers or _stages(model, last):
        tap = model.tap(*dict.fromkeys([*layers, *last]))
        tapped = cast(Outputs, tap(data, **{**options, "restore": False, "postprocess": False}))
        features = Outputs({name: tapped[name] for name in layers}, tapped.originals)
        blocks.append(gallery.of_call(features, "Inner layers", with_input=False))
    return blocks


def _stages(model: Model, last: Sequence[str]) -> list[str]:
    """The last layer at each scale, or as many of those as there is room for, evenly spread."""
    rows = [
        row
        for row in model.rows()
        if row.kind not in ("Input", "preprocess", "postprocess") and row.name not in last
    ]
    maps = [row for row in rows if row.shape and len(row.shape) > 2 and "Padding" not in row.kind]
    names = [[*same][-1].name for _, same in groupby(maps, lambda row: (row.shape or ())[:-1])]
    places = np.linspace(0, len(names) - 1, min(len(names), _LAYERS_SHOWN)).round().astype(int)
    return [names[place] for place in places]
