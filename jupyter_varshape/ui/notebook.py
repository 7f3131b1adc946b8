"""A notebook's models, and the views of them that stay up to date."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cache, partial
from typing import TYPE_CHECKING

from IPython.core.displaypub import CapturingDisplayPublisher
from IPython.core.interactiveshell import ExecutionInfo, InteractiveShell

from jupyter_varshape.model import Model
from jupyter_varshape.runtime.stats import Stats
from jupyter_varshape.ui import views
from jupyter_varshape.ui.document import Document
from jupyter_varshape.ui.panel import Panels
from jupyter_varshape.ui.statistics import counts, statistics

if TYPE_CHECKING:
    from jupyter_varshape.ui.live import LiveDocument

MOST_LIVE_CELLS = 50
_REFRESH_SECONDS = 0.5


class Terminal:
    """A shell that shows text, once."""

    shows_pictures = False

    def __init__(self, shell: InteractiveShell) -> None:
        self.shell = shell

    def models(self) -> dict[str, Model]:
        variables = self.shell.user_ns.copy()
        return {
            name: value
            for name, value in variables.items()
            if issubclass(type(value), Model) and not name.startswith("_")
        }

    def explore(self, model: Model, sizes: Mapping[str, int]) -> None:
        Document(*views.layers(model, sizes)).show()

    def follow(self, stats: Stats) -> None:
        Document(*statistics(stats)).show()

    def write_cell(self, source: str) -> None:
        self.shell.set_next_input(source)


class Notebook(Terminal):
    """A kernel. A cell's live views last until it runs again."""

    shows_pictures = True

    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self._cell, self._lines = "", list[str]()
        self._cells: dict[str, ExitStack] = {}
        self._followed: dict[LiveDocument, tuple[Stats, object]] = {}
        self._panels = Panels(self.models)
        self._refreshing = threading.Lock()
        shell.events.register("pre_run_cell", self._enter_cell)
        shell.events.register("post_run_cell", self._refresh)
        # Looking at the counters now and then, unlike a callback, adds nothing to the time of a call.
        threading.Thread(target=self._keep_refreshing, name="varshape views", daemon=True).start()

    def explore(self, model: Model, sizes: Mapping[str, int]) -> None:
        from jupyter_varshape.ui.explorer import Explorer

        explorer = Explorer(model, sizes)
        self._cell_views().callback(explorer.close)
        explorer.show()

    def follow(self, stats: Stats) -> None:
        from jupyter_varshape.ui.live import LiveDocument

        shown, view = counts(stats), LiveDocument(partial(statistics, stats))
        view.show()
        with self._refreshing:
            self._followed[view] = stats, shown
        self._cell_views().callback(self._unfollow, view)

    def write_cell(self, source: str) -> None:
        """In place of the running cell, unless that would lose other lines of it."""
        self.shell.set_next_input(source, replace=len(self._lines) == 1)

    def _enter_cell(self, info: ExecutionInfo) -> None:
        self._lines = (info.raw_cell or "").strip().split("\n")
        self._cell = info.cell_id or self._lines[0]
        self._cells.pop(self._cell, ExitStack()).close()

    def _cell_views(self) -> ExitStack:
        """Nothing tells a kernel for sure that a cell is gone, so the oldest views give way."""
        if self._cell not in self._cells and len(self._cells) >= MOST_LIVE_CELLS:
            self._cells.pop(next(iter(self._cells))).close()
        return self._cells.setdefault(self._cell, ExitStack())

    def _unfollow(self, view: LiveDocument) -> None:
        with self._refreshing:
            del self._followed[view]
        view.close()

    def _keep_refreshing(self) -> None:
        while True:
            time.sleep(_REFRESH_SECONDS)
            self._refresh()

    def _refresh(self, _result: object = None) -> None:
        if isinstance(self.shell.display_pub, CapturingDisplayPublisher):
            return  # %%capture would swallow the updates
        with self._refreshing:
            for view, (stats, shown) in self._followed.items():
                if shown != (now := counts(stats)):
                    self._followed[view] = stats, now
                    view.refresh()
            self._panels.refresh()


@cache
def host_of(shell: InteractiveShell) -> Terminal:
    """The magics ask for it, and so does the side panel in a kernel that has only imported the package."""
    return Notebook(shell) if hasattr(shell, "kernel") else Terminal(shell)
