"""The commands that need no weights, which `%varshape` and the `varshape` command share.

Each gives its answer twice: to be read, and as plain data. Its docstring is its help.
"""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from jupyter_varshape.explain.explanation import Verdict
from jupyter_varshape.model import Model
from jupyter_varshape.ui import views
from jupyter_varshape.ui.arguments import Addition, Parser, option, sizes_of
from jupyter_varshape.ui.document import Block, Callout, Paragraph
from jupyter_varshape.ui.formats import sizes_text


class Reply(NamedTuple):
    blocks: Sequence[Block]
    data: dict[str, Any]


Query = Callable[[Model, Namespace], Reply]


def sizes(model: Model, arguments: Namespace) -> Reply:
    """Show the sizes that a model accepts, given those that you fix."""
    given = sizes_of(arguments)
    axes = {
        name: {"text": str(found), "least": found.above(1), "endless": found.endless, "doubt": found.doubt}
        for name, found in views.size_sets(model, given).items()
    }
    return Reply(views.accepted(model, given), {"summary": model.summary, "axes": axes})


def check(model: Model, arguments: Namespace) -> Reply:
    """Say whether a size works and how much memory it takes, or why it does not."""
    verdict = model.check(**sizes_of(arguments))
    return Reply([Callout(verdict.status, str(verdict))], _verdict_data(verdict))


def table(model: Model, arguments: Namespace) -> Reply:
    """Show each layer's shape, costs, formula and condition."""
    given = sizes_of(arguments)
    verdict, rows = model.check(**given), [row._asdict() for row in model.rows(arguments.level, **given)]
    blocks = [*views.overview(model), *views.layers(model, given, arguments.level)]
    return Reply(blocks, _verdict_data(verdict) | {"rows": rows})


def largest(model: Model, arguments: Namespace) -> Reply:
    """Find the largest accepted size that fits in memory, given the sizes that you fix."""
    given = sizes_of(arguments)
    found = model.largest(arguments.memory, **given)
    verdict = model.check(**given | found)
    heading = f"The largest that fits in {arguments.memory or 'the free memory'}: {sizes_text(found)}"
    blocks: list[Block] = [Paragraph(heading, "summary"), Callout(verdict.status, str(verdict))]
    return Reply(blocks, _verdict_data(verdict) | {"sizes": found})


def field(model: Model, arguments: Namespace) -> Reply:
    """Show the receptive field: how much of the input one position of the outputs depends on."""
    fields = model.receptive_field(arguments.layer, **sizes_of(arguments))
    sentence = Paragraph(f"Receptive field {views.field_text(arguments.layer, fields)}", "summary")
    return Reply([sentence], {"axes": {name: asdict(each) for name, each in fields.items()}})


def _verdict_data(verdict: Verdict) -> dict[str, Any]:
    peak = verdict.peak if verdict.peak and not verdict.peak.unknown_at else None
    return {
        "status": verdict.status,
        "layer": verdict.layer,
        "explanation": str(verdict),
        "nearest": verdict.nearest,
        "peak_bytes": peak and peak.bytes,
        "peak_layer": peak and peak.at,
    }


QUERIES: dict[Query, list[Addition]] = {
    sizes: [Parser.add_sizes],
    check: [Parser.add_sizes],
    table: [
        Parser.add_sizes,
        option("--level", choices=("layer", "op"), default="layer", help="what a row stands for"),
    ],
    field: [Parser.add_sizes, option("--layer", metavar="NAME", help="of this layer or output")],
    largest: [
        Parser.add_sizes,
        option("--memory", metavar="AMOUNT", help="such as 4GB; by default what is free"),
    ],
}
