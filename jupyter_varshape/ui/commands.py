"""The commands of `%varshape`. Each one's docstring is its help."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jupyter_varshape.runtime.resolver import POLICIES
from jupyter_varshape.ui import views
from jupyter_varshape.ui.arguments import Parser, given, sizes_of
from jupyter_varshape.ui.document import Block, Column, Document, Paragraph, Table
from jupyter_varshape.ui.formats import shape_text
from jupyter_varshape.ui.naming import MODEL_HELP, bind, checked_name, model_of
from jupyter_varshape.ui.notebook import Terminal
from jupyter_varshape.ui.starter import starter_cell

if TYPE_CHECKING:
    import pandas as pd

    from jupyter_varshape.pipeline.results import Result

_RESULTS_SHOWN = 20
_FITTING = ("on_mismatch", "restore", "preprocess", "check", "pad_mode", "pad_value", "max_pixels")

Action = Callable[[Terminal, Namespace], object]


@dataclass(frozen=True)
class Command:
    parser: Parser
    action: Action


COMMANDS: dict[str, Command] = {}


def command(*additions: Callable[[Parser], object]) -> Callable[[Action], Action]:
    def register(action: Action) -> Action:
        parser = Parser(f"%varshape {action.__name__}", action.__doc__)
        parser.add_model(MODEL_HELP)
        for add in additions:
            add(parser)
        COMMANDS[action.__name__] = Command(parser, action)
        return action

    return register


def option(*names: str, **details: Any) -> Callable[[Parser], object]:
    return lambda parser: parser.add_argument(*names, **details)


def word(name: str, metavar: str, meaning: str) -> Callable[[Parser], object]:
    return lambda parser: parser.add_word(name, metavar, meaning)


def name_option(meaning: str) -> Callable[[Parser], object]:
    return option("--as", dest="name", type=checked_name, help=meaning)


def _fitting(parser: Parser) -> None:
    add = parser.add_argument_group("fitting the data").add_argument
    add("--on-mismatch", choices=("error", "pad", "resize"), help="what happens to a size that is refused")
    add("--pad-mode", choices=("constant", "edge", "reflect", "symmetric"), help="what fills the padding")
    add("--pad-value", metavar="VALUE", type=float, help="for constant padding")
    add("--restore", action="store_true", default=None, help="bring outputs back to each image's own size")
    add(
        "--no-preprocess", dest="preprocess", action="store_false", default=None, help="skip the spec's steps"
    )
    add("--no-check", dest="check", action="store_false", default=None, help="run whatever the verdict")
    add("--max-pixels", metavar="COUNT", type=int, help="refuse larger images from their headers")
    add("--overwrite", action="store_true", help="write to a place that is taken")


@command(name_option("the name that the cell binds"))
def init(host: Terminal, arguments: Namespace) -> None:
    """Write a starter %%varshape cell for a model."""
    cell = starter_cell(model_of(host, arguments), arguments, host.shell.user_ns)
    host.write_cell(cell)


@command(Parser.add_sizes)
def sizes(host: Terminal, arguments: Namespace) -> None:
    """Show the sizes that a model accepts, given those that you fix."""
    Document(*views.accepted(model_of(host, arguments), sizes_of(arguments))).show()


@command(Parser.add_sizes)
def check(host: Terminal, arguments: Namespace) -> None:
    """Say whether a size works, and why not."""
    Document(views.verdict(model_of(host, arguments), sizes_of(arguments))).show()


@command(Parser.add_sizes, Parser.add_level)
def table(host: Terminal, arguments: Namespace) -> None:
    """Show each layer's formula and shape."""
    Document(*views.layers(model_of(host, arguments), sizes_of(arguments), arguments.level)).show()


@command(Parser.add_sizes, Parser.add_runtime, name_option("bind the model to this name"))
def explore(host: Terminal, arguments: Namespace) -> None:
    """Show the table with a control for each ? axis, the map of sizes and the live statistics."""
    model, chosen = model_of(host, arguments), sizes_of(arguments)
    model.check(**chosen)  # a wrong axis shows nothing but its message
    bound = [bind(host, model, arguments.name)] if arguments.name else []
    Document(*views.overview(model), *bound).show()
    host.explore(model, chosen)
    host.follow(model.stats)


@command()
def stats(host: Terminal, arguments: Namespace) -> None:
    """Show a model's calls, traces and compiles, kept up to date as later cells call it."""
    host.follow(model_of(host, arguments).stats)


@command(
    word("source", "SOURCE", "a folder, a glob, a list file, TFRecords or a variable"),
    option("--out", metavar="FOLDER", help="save each result there as an .npz file"),
    name_option("bind the list of results to this name"),
    option("--root", metavar="FOLDER", help="the folder that a list file's paths start from"),
    option("--source-layout", metavar="LAYOUT", help="the layout of arrays, such as NHWC"),
    option("--buckets", metavar="K", type=int, help="pad to at most K sizes, chosen from the data"),
    option("--batch", metavar="COUNT", type=int, help="how many items of one size run together"),
    _fitting,
    Parser.add_runtime,
)
def run(host: Terminal, arguments: Namespace) -> None:
    """Run a model on many images, each at its own size."""
    if arguments.out and arguments.name:
        COMMANDS["run"].parser.error("give --out or --as, not both")
    source = host.shell.user_ns.get(arguments.source, arguments.source)
    source = arguments.source if Path(arguments.source).exists() else source
    options = given(arguments, *_FITTING, "root", "source_layout", "buckets", "batch")
    results = model_of(host, arguments).run(source, **options)
    if arguments.out:
        results.save(arguments.out, arguments.overwrite)
        Document(Paragraph(f"Saved in {arguments.out}.")).show()
        return
    remaining: Iterator[Result] = results
    if arguments.name:
        kept = host.shell.user_ns[arguments.name] = list(results)
        remaining = iter(kept)
    rows = [[str(each.key), _outcome(each)] for each in islice(remaining, _RESULTS_SHOWN)]
    blocks: list[Block] = [Table([Column("Item", "code"), Column("Outputs", "code")], rows)]
    if more := sum(1 for _ in remaining):
        blocks.append(Paragraph(f"And {more:,} more.", "quiet"))
    if not arguments.name:
        blocks.append(Paragraph("To keep the results, add --out FOLDER or --as NAME.", "quiet"))
    Document(*blocks).show()


def _outcome(result: Result) -> str:
    if result.outputs is None:
        return f"error: {str(result.error).splitlines()[0]}"
    return ", ".join(f"{name} {shape_text(array.shape)}" for name, array in result.outputs.items())


@command(word("path", "FOLDER", "where the SavedModel goes"), _fitting)
def export(host: Terminal, arguments: Namespace) -> None:
    """Write a SavedModel that needs only TensorFlow."""
    model_of(host, arguments).export(arguments.path, **given(arguments, *_FITTING, "overwrite"))
    Document(Paragraph(f"Exported to {arguments.path}.")).show()


@command(
    Parser.add_sizes,
    option("--at", metavar="SIZE", type=int, nargs="+", help="go to the accepted sizes nearest to these"),
    option("--calls", metavar="COUNT", type=int, default=12, help="calls at each size (default: 12)"),
    Parser.add_runtime,
)
def bench(host: Terminal, arguments: Namespace) -> pd.DataFrame:
    """Measure latency and memory against size under each policy. Gives a DataFrame, and draws it."""
    from jupyter_varshape.ui import benchmark

    policies = [arguments.policy] if arguments.policy else POLICIES
    model = model_of(host, arguments)
    sweep = benchmark.sweep(model, sizes_of(arguments), arguments.at)
    frame = benchmark.measure(model, sweep, policies, arguments.calls)
    if host.shows_pictures:
        benchmark.Plot(frame).show()
    return frame
