"""What the JupyterLab side panel is told. Its other end is labextension/src/lab/reports.ts."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import comm

from jupyter_varshape.model import Model
from jupyter_varshape.ui.statistics import counts

TARGET = "jupyter_varshape"


class Panels:
    """The side panels that follow this kernel, one for each browser window."""

    def __init__(self, models: Callable[[], Mapping[str, Model]]) -> None:
        self._models = models
        self._told: dict[Any, object] = {}
        comm.get_comm_manager().register_target(TARGET, self._open)

    def refresh(self) -> None:
        if not self._told:
            return
        models = self._models()
        state = [(name, model.summary, counts(model.stats)) for name, model in models.items()]
        for channel, told in list(self._told.items()):
            if told != state:
                self._told[channel] = state
                channel.send({"models": [_report(name, model) for name, model in models.items()]})

    def _open(self, channel: Any, _message: object) -> None:
        self._told[channel] = None
        channel.on_close(lambda _message: self._told.pop(channel, None))
        self.refresh()


def _report(name: str, model: Model) -> dict[str, Any]:
    latest = next((event for event in reversed(model.stats.log()) if event.cause), None)
    return {
        "name": name,
        "summary": model.summary,
        "counts": list(counts(model.stats).items()),
        "cause": f"Last {latest.kind}: {latest.cause}" if latest else "",
    }
