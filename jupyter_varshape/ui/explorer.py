"""The explorer's kernel side. Its front end and their messages are in labextension/src/explorer."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from uuid import uuid4

import anywidget
import numpy as np
from IPython.display import DisplayHandle, display

from jupyter_varshape.errors import VarshapeError
from jupyter_varshape.model import Model
from jupyter_varshape.ui import views
from jupyter_varshape.ui.document import STATIC, Document, Paragraph, Section, style_sheet
from jupyter_varshape.ui.formats import shape_text

_MAP_SIDE = 72
_SLIDER_END, _BATCH_SLIDER_END = 1024, 64
_REACH = 1 << 12  # how far the steps look for an accepted size
_MOST_TICKED = 1 << 17
_OUTPUTS_SHOWN = 5


class Explorer(anywidget.AnyWidget):
    """Controls over a static table, which they hide while they live and which a saved notebook keeps."""

    _esm = (STATIC / "explorer.js").read_text(encoding="utf-8")
    _css = style_sheet("views.css") + style_sheet("explorer.css")

    def __init__(self, model: Model, sizes: Mapping[str, int]) -> None:
        super().__init__()
        self._model = model
        self._varying = [name for name, axis in model.axes.items() if axis.varies]
        self._plane = _plane_of(model, self._varying)
        self._sizes = {name: size for name, size in model.default_sizes.items() if name in self._varying}
        self._sizes |= sizes
        self._locked = self._plane is not None and len({self._sizes[name] for name in self._plane}) == 1
        self._corner: list[int] = []
        self._snapshot_class, self._snapshot = f"vs-snapshot-{uuid4().hex}", DisplayHandle()
        self.on_msg(lambda _widget, request, _buffers: self._receive(request))

    def show(self) -> None:
        view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        display({"application/vnd.jupyter.widget-view+json": view, "text/plain": ""}, raw=True)
        self._snapshot.display(self._document())

    def close(self) -> None:
        super().close()
        with suppress(AttributeError):  # `__del__` calls this too, on a widget that was never set up
            self.layout.close()

    def _document(self) -> Document:
        note = Paragraph("A snapshot. The controls appear when the cell runs in a notebook.", "quiet")
        return Document(Section(self._snapshot_class, [*views.layers(self._model, self._sizes), note]))

    def _receive(self, request: dict[str, Any]) -> None:
        try:
            if request["type"] == "open":
                self.send({"outline": self._outline(), "view": self._view()})
            elif request["type"] == "show":
                self._model.check(**request["sizes"])  # sizes that raise are not kept
                self._sizes, self._locked = request["sizes"], request["locked"]
                self.send({"view": self._view()})
            else:
                self._snapshot.update(self._document())
        except BaseException as error:
            self.send({"error": str(error)})  # The front end sends nothing more until it has a reply.
            if not isinstance(error, VarshapeError):
                raise

    def _outline(self) -> dict[str, Any]:
        layers = [
            {"name": row.name, "kind": row.kind, "formula": row.formula, "condition": row.condition}
            | {"parameters": row.parameters or 0}
            for row in self._model.rows("layer", **self._sizes)
        ]
        axes = [self._slider(name) for name in self._varying]
        return {"axes": axes, "plane": self._plane, "layers": layers, "snapshot": self._snapshot_class}

    def _slider(self, name: str) -> dict[str, Any]:
        axis = self._model.axes[name]
        end = max(_BATCH_SLIDER_END if axis.role == "N" else _SLIDER_END, 2 * self._sizes[name])
        low, high = axis.low, axis.high or max(end, 2 * axis.low)
        accepted = self._model.sizes(name).between(low, min(high, low + _MOST_TICKED))
        runs = np.split(accepted, np.flatnonzero(np.diff(accepted) > 1) + 1)
        return {
            "name": name,
            "low": low,
            "high": high,
            "runs": [run[[0, -1]].tolist() for run in runs if len(run)],
        }

    def _view(self) -> dict[str, Any]:
        rows, verdict = self._model.rows("layer", **self._sizes), self._model.check(**self._sizes)
        headline, _, explanation = str(verdict).partition("\n")
        return {
            "sizes": self._sizes,
            "locked": self._locked,
            "status": verdict.status,
            "headline": headline,
            "explanation": self._outputs() if verdict.status == "ok" else explanation,
            "blamed": views.blamed_row(rows, verdict.layer),
            "nearest": verdict.nearest,
            "steps": {name: self._steps(name) for name in self._varying},
            "map": self._plane and self._map(*self._plane),
            "shapes": [shape_text(row.shape) for row in rows],
            "bytes": [row.activation_bytes for row in rows],
            "multiplyAdds": [row.multiply_adds for row in rows],
        }

    def _outputs(self) -> str:
        shapes = self._model.output_shapes(**self._sizes)
        lines = [f"  {key}  {shape_text(shape)}" for key, shape in list(shapes.items())[:_OUTPUTS_SHOWN]]
        more = len(shapes) - len(lines)
        return "\n".join(["It gives:", *lines, *[f"and {more} more."] * (more > 0)])

    def _steps(self, name: str) -> list[int | None]:
        """The accepted sizes on either side. If the other axes rule out all, those that some would allow."""
        size = self._sizes[name]
        moved = self._plane if self._plane and self._locked and name in self._plane else [name]
        near = self._model.sizes(name).between(size - _REACH, size + _REACH)
        works = self._model.status_map(**self._sizes | dict.fromkeys(moved, near)) == "ok"
        near = near[works] if works.any() else near
        return [max(near[near < size].tolist(), default=None), min(near[near > size].tolist(), default=None)]

    def _map(self, down: str, across: str) -> dict[str, Any]:
        """A window that stays where it is until the size leaves it."""
        here = [self._sizes[down], self._sizes[across]]
        if not self._corner or not all(
            0 <= a - b < _MAP_SIDE for a, b in zip(here, self._corner, strict=True)
        ):
            self._corner = [max(size - _MAP_SIDE // 2, 1) for size in here]
        (top, left), offsets = self._corner, np.arange(_MAP_SIDE)
        statuses = self._model.status_map(
            **self._sizes | {down: top + offsets[:, None], across: left + offsets}
        )
        return {"top": top, "left": left, "rows": ["".join(row) for row in statuses.astype("U1").tolist()]}


def _plane_of(model: Model, varying: list[str]) -> tuple[str, str] | None:
    """Height and width, or else the first two varying axes that are not the batch."""
    by_role = {model.axes[name].role: name for name in varying}
    if "H" in by_role and "W" in by_role:
        return by_role["H"], by_role["W"]
    others = [name for name in varying if model.axes[name].role != "N"]
    return (others[0], others[1]) if len(others) > 1 else None
