"""Views that follow the kernel. Their front ends are in labextension/src/explorer."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any
from uuid import uuid4

import anywidget
from IPython.display import DisplayHandle, display
from traitlets import Unicode

from jupyter_varshape.ui.document import STATIC, Block, Document, Paragraph, Section, style_sheet


class LiveView(anywidget.AnyWidget):
    """A widget over a snapshot, which says that it is one. The widget hides it for as long as it lives.

    A saved notebook keeps the snapshot alone.
    """

    snapshot = Unicode().tag(sync=True)  # its class, and the mark by which a reloaded page finds it again

    def __init__(self, blocks: Callable[[], Sequence[Block]], note: str) -> None:
        super().__init__(snapshot=f"vs-snapshot-{uuid4().hex}")
        self._blocks, self._note, self._handle = blocks, note, DisplayHandle()
        self.on_msg(lambda _widget, request, _buffers: self._receive(request))

    def show(self) -> None:
        view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        display({"application/vnd.jupyter.widget-view+json": view, "text/plain": ""}, raw=True)
        self._publish(self._handle.display)

    def close(self) -> None:
        super().close()
        with suppress(AttributeError):  # `__del__` calls this too, on a widget that was never set up
            self.layout.close()

    def _receive(self, request: dict[str, Any]) -> None:
        """The one request that all views know is to bring the snapshot up to date."""
        self._publish(self._handle.update)

    def _publish(self, send: Callable[..., None]) -> None:
        section = Section(self.snapshot, [Paragraph(self._note, "stale"), *self._blocks()])
        send(Document(section), metadata={"varshape": {"snapshot": self.snapshot}})


class LiveDocument(LiveView):
    _esm = (STATIC / "document.js").read_text(encoding="utf-8")
    _css = style_sheet("views.css")
    html = Unicode().tag(sync=True)

    def __init__(self, blocks: Callable[[], Sequence[Block]]) -> None:
        super().__init__(blocks, "A snapshot of the statistics. Run the cell to follow them.")
        self.html = Document(*blocks()).html()

    def refresh(self) -> None:
        self.html = Document(*self._blocks()).html()
        self._publish(self._handle.update)
