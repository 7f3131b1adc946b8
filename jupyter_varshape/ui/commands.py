"""The commands of `%varshape`. Each one's docstring is its help."""

from __future__ import annotations

import os
from argparse import Namespace
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, wraps
from typing import TYPE_CHECKING, Any

from jupyter_varshape.bridge.importing import import_tensorflow
from jupyter_varshape.runtime.resolver import POLICIES
from jupyter_varshape.ui import views
from jupyter_varshape.ui.arguments import (
    Addition,
    Parser,
    given,
    names,
    option,
    read_constants,
    read_sizes,
    sizes_of,
    word,
)
from jupyter_varshape.ui.document import Document, Paragraph
from jupyter_varshape.ui.naming import MODEL_HELP, bind, checked_name, model_of, require_no_model
from jupyter_varshape.ui.notebook import Terminal
from jupyter_varshape.ui.queries import QUERIES, Query
from jupyter_varshape.ui.starter import starter_cell

if TYPE_CHECKING:
    import pandas as pd

_SWITCHED_OFF = {
    "preprocess": "skip the spec's steps before the model",
    "postprocess": "skip those after it",
    "check": "run whatever the verdict",
}
_FITTING = ("on_mismatch", "restore", "pad_mode", "pad_value", "max_pixels", *_SWITCHED_OFF)

Action = Callable[[Terminal, Namespace], object]


@dataclass(frozen=True)
class Command:
    parser: Parser
    action: Action


COMMANDS: dict[str, Command] = {}


def command(*additions: Addition) -> Callable[[Action], Action]:
    def register(action: Action) -> Action:
        parser = Parser(f"%varshape {action.__name__}", action.__doc__)
        parser.add_model(MODEL_HELP)
        for add in additions:
            add(parser)
        COMMANDS[action.__name__] = Command(parser, action)
        return action

    return register


def name_option(meaning: str) -> Addition:
    return option("--as", dest="name", type=checked_name, help=meaning)


def _fitting(parser: Parser) -> None:
    add = parser.add_argument_group("fitting the data").add_argument
    add("--on-mismatch", choices=("error", "pad", "resize"), help="what happens to a size that is refused")
    add("--pad-mode", choices=("constant", "edge", "reflect", "symmetric"), help="what fills the padding")
    add("--pad-value", metavar="VALUE", type=float, help="for constant padding")
    add("--restore", action="store_true", default=None, help="bring outputs back to each image's own size")
    for name, meaning in _SWITCHED_OFF.items():
        add(f"--no-{name}", dest=name, action="store_false", default=None, help=meaning)
    add("--max-pixels", metavar="COUNT", type=int, help="refuse larger images from their headers")
    add(
        "--constants",
        metavar="INPUT=VALUE",
        nargs="+",
        help="the other inputs' values, or a variable with a dict",
    )


def _calling(parser: Parser) -> None:
    _fitting(parser)
    parser.add_argument("--source-layout", metavar="LAYOUT", help="the layout of arrays, such as NHWC")
    parser.add_argument("--memory", metavar="AMOUNT", help="the most that the work may take, such as 1GB")


@command(name_option("the name that the cell binds"))
def init(host: Terminal, arguments: Namespace) -> None:
    """Write a starter %%varshape cell for a model."""
    cell = starter_cell(model_of(host, arguments), arguments, host.shell.user_ns)
    host.write_cell(cell)


def _shown(query: Query) -> Action:
    @wraps(query)
    def action(host: Terminal, arguments: Namespace) -> None:
        Document(*query(model_of(host, arguments), arguments).blocks).show()

    return action


for _query, _additions in QUERIES.items():
    command(*_additions)(_shown(_query))


@command(Parser.add_sizes, Parser.add_runtime, name_option("bind the model to this name"))
def explore(host: Terminal, arguments: Namespace) -> None:
    """Show the table with a control for each ? axis, the map of sizes and the live statistics."""
    model, chosen = model_of(host, arguments), sizes_of(arguments)
    model.check(**chosen)  # a wrong axis shows nothing but its message
    bound = [bind(host, model, arguments)] if arguments.name else []
    Document(*views.overview(model), *bound).show()
    host.explore(model, chosen)
    host.follow(model.stats)


@command()
def stats(host: Terminal, arguments: Namespace) -> None:
    """Show a model's calls, traces and compiles, kept up to date as later cells call it."""
    host.follow(model_of(host, arguments).stats)


@command(
    word("source", "SOURCE", "a folder, a glob, a list file, TFRecords or a variable"),
    option("--out", metavar="FOLDER", help="save each result there"),
    option("--format", choices=("npz", "png", "tif"), help="of the saved results (default: npz)"),
    option("--resume", action="store_true", default=None, help="go on where an earlier run stopped"),
    option("--overwrite", action="store_true", default=None, help="replace earlier results"),
    name_option("bind the list of results to this name"),
    option("--root", metavar="FOLDER", help="the folder that a list file's paths start from"),
    option("--buckets", metavar="K", type=int, help="pad to at most K sizes, chosen from the data"),
    option("--batch", metavar="COUNT", type=int, help="how many items of one size run together"),
    _calling,
    Parser.add_runtime,
)
def run(host: Terminal, arguments: Namespace) -> None:
    """Run a model on many images, each at its own size."""
    parser, saving = COMMANDS["run"].parser, given(arguments, "format", "resume", "overwrite")
    if arguments.out and arguments.name:
        parser.error("give --out or --as, not both")
    if saving and not arguments.out:
        parser.error(f"--{next(iter(saving))} needs --out FOLDER")
    require_no_model(host, arguments.name)
    options = _call_options(host, arguments) | given(arguments, "root", "buckets", "batch")
    results = model_of(host, arguments).run(_data(host, arguments.source), progress="bar", **options)

    from jupyter_varshape.ui import running

    work: Callable[[], object]
    if arguments.out:
        work = partial(results.save, arguments.out, **saving)
        closing = f"Saved in {arguments.out}."
    elif arguments.name:
        kept = host.shell.user_ns[arguments.name] = running.Results()
        work, closing = partial(kept.extend, results), f"The results are in {arguments.name}."
    else:
        work, closing = partial(deque, results, 0), "To keep the results, add --out FOLDER or --as NAME."
    Document(*running.to_the_end(results, work, closing, parser.respelled, bool(arguments.out))).show()


@command(
    word("source", "INPUT", "a file, or a variable that holds one sample"),
    option(
        "--layers", metavar="A,B", type=names, help="the inner layers to show; by default one at each scale"
    ),
    _calling,
    Parser.add_runtime,
)
def show(host: Terminal, arguments: Namespace) -> None:
    """Run a model on one input, and show that, the outputs and inner feature maps."""
    model, options = model_of(host, arguments), _call_options(host, arguments)
    import_tensorflow()
    from jupyter_varshape.ui import running

    Document(*running.inside(model, _data(host, arguments.source), arguments.layers, options)).show()


@command(
    word("source", "INPUT", "an image, volume or sound file, or a variable that holds an array"),
    option("--out", metavar="PATH", help="a .tif, .zarr or .npy, or a folder for several outputs"),
    option("--overwrite", action="store_true", default=None, help="replace what is there"),
    name_option("bind the dict of outputs to this name"),
    _calling,
    Parser.add_runtime,
)
def tiled(host: Terminal, arguments: Namespace) -> None:
    """Run a model on one input of any size, by regions and within --memory, with the exact result."""
    if not (arguments.out or arguments.name):
        COMMANDS["tiled"].parser.error("say where the result goes, with --out PATH or --as NAME")
    require_no_model(host, arguments.name)
    options = _call_options(host, arguments) | given(arguments, "out", "overwrite")
    outputs = model_of(host, arguments).tiled(_data(host, arguments.source), **options)
    if arguments.name:
        host.shell.user_ns[arguments.name] = outputs
    places = " and ".join(filter(None, [arguments.out, arguments.name]))

    from jupyter_varshape.ui.pictures import gallery

    Document(gallery.of_call(outputs), Paragraph(f"The result is in {places}.", "heading")).show()


def _data(host: Terminal, text: str) -> object:
    """A path comes before a variable of the same name."""
    return text if os.path.exists(text) else host.shell.user_ns.get(text, text)  # noqa: PTH110 (never raises)


def _call_options(host: Terminal, arguments: Namespace) -> dict[str, Any]:
    constants = arguments.constants and read_constants(arguments.constants, host.shell.user_ns)
    return given(arguments, *_FITTING, "source_layout", "memory") | (
        {"constants": constants} if constants else {}
    )


@command(
    word("path", "FOLDER", "where the SavedModel goes"),
    option("--overwrite", action="store_true", help="replace an earlier export"),
    option(
        "--warm-up",
        metavar="H=256,W=256",
        action="append",
        help="write TensorFlow Serving's warm-up request for this size; repeat it for several",
    ),
    _fitting,
)
def export(host: Terminal, arguments: Namespace) -> None:
    """Write a SavedModel that needs only TensorFlow."""
    arguments.warm_up = arguments.warm_up and [read_sizes(text) for text in arguments.warm_up]
    model_of(host, arguments).export(
        arguments.path, **_call_options(host, arguments), **given(arguments, "overwrite", "warm_up")
    )
    Document(Paragraph(f"Exported to {arguments.path}.")).show()


@command(
    Parser.add_sizes,
    option("--at", metavar="SIZE", type=int, nargs="+", help="go to the accepted sizes nearest to these"),
    option("--calls", metavar="COUNT", type=int, default=12, help="calls at each size (default: 12)"),
    Parser.add_runtime,
)
def bench(host: Terminal, arguments: Namespace) -> pd.DataFrame:
    """Measure latency and memory against size under each policy. Gives a DataFrame, and draws it."""
    import_tensorflow()
    from jupyter_varshape.ui import benchmark

    policies = [arguments.policy] if arguments.policy else POLICIES
    model = model_of(host, arguments)
    sweep = benchmark.sweep(model, sizes_of(arguments), arguments.at)
    frame = benchmark.measure(model, sweep, policies, arguments.calls)
    if host.shows_pictures:
        benchmark.Plot(frame).show()
    return frame
