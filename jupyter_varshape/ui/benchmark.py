"""`%varshape bench`: latency and memory against size, under each policy."""

from __future__ import annotations

import gc
import io
import statistics
import sys
from collections.abc import Mapping, Sequence
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
import psutil
from IPython.display import Image, display
from matplotlib.figure import Figure
from tqdm import tqdm

from jupyter_varshape.errors import InputError
from jupyter_varshape.model import Model

_SIDES, _BATCHES = (64, 128, 256, 384), (1, 2, 4, 8)
_PANELS = {
    "first_ms": "First call, ms",
    "steady_ms": "Steady call, ms",
    "peak_mb": "Predicted peak memory, MB",
    "process_mb": "Process memory gained, MB",
}
_MOST_LABELS = 8
_STYLES = ("o-", "s--", "^:")


def sweep(model: Model, fixed: Mapping[str, Any], targets: Sequence[int] | None) -> list[dict[str, Any]]:
    """The accepted sizes nearest to each target. The batch axis moves only if no other can."""
    free = [name for name, axis in model.axes.items() if axis.varies and name not in fixed]
    if targets and not free:
        raise InputError("--at has no axis to move. Mark one with ? in the spec, and give it no size here.")
    lengths = [name for name in free if model.axes[name].role != "N"]
    wanted = [dict.fromkeys(lengths or free, size) for size in targets or (_SIDES if lengths else _BATCHES)]
    found = [model.nearest("nearest", **sizes, **fixed) for sizes in wanted]
    return [sizes for _, sizes in sorted({tuple(sizes.values()): sizes for sizes in found}.items())]


def measure(
    model: Model, sizes: Sequence[Mapping[str, Any]], policies: Sequence[str], calls: int
) -> pd.DataFrame:
    """Each policy gets a copy of the model, so that it starts cold and the model's own statistics stay."""
    if calls < 2:
        raise InputError(f"--calls is {calls}. Give 2 or more: the first call is measured apart.")
    # TensorFlow's start, memory pools and kernel plans serve all, and would be charged to the first policy.
    first_copy = model.reload(policy="generic")
    for size in sizes:
        _timed_calls(first_copy, size, 2)
    del first_copy
    rows = []
    with tqdm(total=len(policies) * len(sizes), unit="size", leave=False, file=sys.stdout) as bar:
        for policy in policies:
            copy = model.reload(policy=policy)
            copy.resolver.load()  # nor is reading the weights
            start = most = _process_mb()
            for size in sizes:
                first, *later = _timed_calls(copy, size, calls)
                most = max(most, _process_mb())  # the allocator may give back what an earlier policy held
                peak = (model.peak_bytes(**size) or np.nan) / 1e6
                activations = sum(row.activation_bytes or 0 for row in model.rows(**size)) / 1e6
                rows.append(
                    {"policy": policy, **size, "first_ms": first, "steady_ms": statistics.median(later)}
                    | {"traces": copy.stats.traces, "compiles": copy.stats.compiles}
                    | {"activations_mb": activations, "peak_mb": peak, "process_mb": most - start}
                )
                bar.update()
    return pd.DataFrame(rows).round(2)


def _timed_calls(model: Model, sizes: Mapping[str, Any], calls: int) -> list[float]:
    inputs = model.resolver.zeros({key: shape or () for key, shape in model.input_shapes(**sizes).items()})
    times = []
    for _ in range(calls):
        start = perf_counter()
        for output in model(inputs, preprocess=False).values():
            np.asarray(output)  # waits for a GPU to finish
        times.append((perf_counter() - start) * 1000)
    return times


def _process_mb() -> float:
    gc.collect()
    return float(psutil.Process().memory_info().rss / 1e6)


class Plot:
    def __init__(self, frame: pd.DataFrame) -> None:
        axes = list(frame.columns[1 : list(frame.columns).index("first_ms")])
        self.figure = Figure(figsize=(8, 5.5), dpi=90, layout="constrained")
        panels = self.figure.subplots(2, 2).ravel()
        for panel, (column, title) in zip(panels, _PANELS.items(), strict=True):
            for style, (policy, rows) in zip(_STYLES, frame.groupby("policy"), strict=False):
                labels = [" x ".join(map(str, sizes)) for sizes in rows[axes].to_numpy()]
                panel.plot(labels, rows[column], style, label=policy)
            panel.set(title=title, xlabel=" x ".join(axes), ylim=(0, None))
            panel.set_xticks(labels[:: -(-len(labels) // _MOST_LABELS)])
            panel.tick_params(labelsize=8)
            panel.tick_params("x", labelrotation=45 if len(labels) > 3 else 0)
        panels[0].legend()

    def show(self) -> None:
        picture = io.BytesIO()
        self.figure.savefig(picture, format="png")
        display(Image(picture.getvalue(), alt="Latency and memory against size"))
