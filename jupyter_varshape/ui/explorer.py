"""The explorer's kernel side. Its front end and their messages are in labextension/src/explorer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jupyter_varshape.analysis.memory.budget import free_bytes
from jupyter_varshape.analysis.memory.peak import Peak
from jupyter_varshape.errors import VarshapeError
from jupyter_varshape.explain.table import Row
from jupyter_varshape.model import Model
from jupyter_varshape.ui import views
from jupyter_varshape.ui.controls import Controls
from jupyter_varshape.ui.document import STATIC, style_sheet
from jupyter_varshape.ui.formats import extent_text, memory, shape_text, sizes_text
from jupyter_varshape.ui.live import LiveView

_MAP_SIDE = 72
_OUTPUTS_SHOWN = 5


class Explorer(LiveView):
    _esm = (STATIC / "explorer.js").read_text(encoding="utf-8")
    _css = style_sheet("views.css") + style_sheet("explorer.css")

    def __init__(self, model: Model, sizes: Mapping[str, int]) -> None:
        note = "A snapshot. Run the cell in a notebook to choose other sizes."
        super().__init__(lambda: views.layers(model, self._sizes), note)
        self._model, self._controls = model, Controls(model)
        self._sizes, plane = self._controls.first_sizes(sizes), self._controls.plane
        self._locked = plane is not None and self._sizes[plane[0]] == self._sizes[plane[1]]
        self._picked: int | None = None
        self._corner: list[int] = []

    def _receive(self, request: dict[str, Any]) -> None:
        try:
            if request["type"] == "open":
                self.send({"outline": self._outline(), "view": self._view()})
            elif request["type"] == "show":
                self._model.check(**request["sizes"])  # sizes that raise are not kept
                self._sizes, self._locked, self._picked = (
                    request["sizes"],
                    request["locked"],
                    request["picked"],
                )
                self.send({"view": self._view()})
            else:
                super()._receive(request)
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
        return {"plane": self._controls.plane, "layers": layers}

    def _view(self) -> dict[str, Any]:
        controls, sizes = self._controls, self._sizes
        rows, verdict = self._model.rows("layer", **sizes), self._model.check(**sizes)
        headline, _, explanation = str(verdict).partition("\n")
        return {
            "sizes": sizes,
            "locked": self._locked,
            "picked": self._picked,
            "status": verdict.status,
            "headline": headline,
            "explanation": self._outputs() if verdict.status == "ok" else explanation,
            "blamed": views.row_of(rows, verdict.layer),
            "nearest": verdict.nearest,
            "sliders": controls.sliders(sizes),
            "steps": {name: controls.steps(name, sizes, self._locked) for name in controls.names},
            "map": controls.plane and self._map(*controls.plane),
            "peak": verdict.peak and _peak(verdict.peak, rows),
            "field": self._field(rows) if verdict.status == "ok" else None,
            "shapes": [shape_text(row.shape) for row in rows],
            "bytes": [row.activation_bytes for row in rows],
            "fields": [extent_text(row.receptive_field) for row in rows],
            "multiplyAdds": [row.multiply_adds for row in rows],
        }

    def _outputs(self) -> str:
        shapes = self._model.output_shapes(**self._sizes)
        lines = [f"  {key}  {shape_text(shape)}" for key, shape in list(shapes.items())[:_OUTPUTS_SHOWN]]
        more = len(shapes) - len(lines)
        return "\n".join(["It gives:", *lines, *[f"and {more} more."] * (more > 0)])

    def _field(self, rows: Sequence[Row]) -> dict[str, Any] | None:
        """Of the layer that was clicked, unless that is a preprocessing step, or else of the outputs."""
        row = None if self._picked is None else rows[self._picked]
        layer = row.name if row and row.receptive_field else None
        fields = self._model.receptive_field(layer, **self._sizes)
        shapes = self._model.input_shapes(**self._sizes)
        lengths = {
            name: length
            for key, port in self._model.analysis.inputs.items()
            for size, role, length in zip(port.shape or (), port.roles, shapes[key] or (), strict=True)
            for name in (role, str(size))
        }
        spans = [
            {"length": lengths[name], "size": each.size or lengths[name]} for name, each in fields.items()
        ]
        return {"spans": spans, "text": views.field_text(layer, fields)} if spans else None

    def _map(self, down: str, across: str) -> dict[str, Any] | None:
        """A window that stays where it is until the size leaves it. One flat colour would tell nothing."""
        here = [self._sizes[down], self._sizes[across]]
        if not self._corner or not all(
            0 <= a - b < _MAP_SIDE for a, b in zip(here, self._corner, strict=True)
        ):
            self._corner = [max(size - _MAP_SIDE // 2, 1) for size in here]
        (top, left), offsets, ties = self._corner, np.arange(_MAP_SIDE), self._controls.ties
        grid = dict.fromkeys(ties[down], top + offsets[:, None]) | dict.fromkeys(ties[across], left + offsets)
        statuses = self._model.status_map(**self._sizes | grid).astype("U1")
        if (statuses == statuses[0, 0]).all():
            return None
        held = sizes_text({name: size for name, size in self._sizes.items() if name not in grid})
        return {"top": top, "left": left, "rows": ["".join(row) for row in statuses.tolist()], "slice": held}


def _peak(peak: Peak, rows: Sequence[Row]) -> dict[str, Any]:
    free = free_bytes()
    return {
        "amount": memory(peak.bytes) + " or more" * bool(peak.unknown_at),
        "layer": None if peak.unknown_at else views.row_of(rows, peak.at),
        "warning": f"Only {memory(free)} is free." if peak.bytes > free else "",
    }
