"""`%%varshape_watch` in a real kernel, whose event loop is already running."""

import nbformat
from nbclient import NotebookClient

CELLS = [
    "%load_ext jupyter_varshape\nimport asyncio, tensorflow as tf\ndouble = tf.function(lambda x: 2 * x)",
    "task = asyncio.ensure_future(asyncio.sleep(0.01, 3))",
    "%%varshape_watch --as w\ndouble(tf.ones(2))\ndouble(tf.ones(await task));",
    "exec(w.advice)",
    "%%varshape_watch double\nfor n in (4, 5):\n    double(tf.ones(n))",
    "%%varshape_watch double --as double\npass",
]


def test_awaiting_mending_and_watching_by_name():
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in CELLS])
    NotebookClient(notebook, allow_errors=True).execute()
    shown = [[output for output in cell.outputs if output.output_type != "stream"] for cell in notebook.cells]
    assert "x axis 0: 2 -> 3" in shown[2][0].data["text/plain"]
    assert shown[3] == []
    assert shown[4][0].data["text/plain"].startswith("1 trace ")
    assert "would replace what is watched" in shown[5][0].evalue
