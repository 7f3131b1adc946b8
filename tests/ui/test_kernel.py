"""The magics in a real kernel, and what a saved notebook keeps of them."""

import sys
from html import escape

import nbformat
import pytest
from nbclient import NotebookClient
from nbconvert import HTMLExporter

from tests.ui import models

DECLARE = "%%varshape unet --as net --policy per-shape\nimage: (N, H?, W?, C)"
WIDGET = "application/vnd.jupyter.widget-view+json"


class Kernel:
    def __init__(self, client):
        self.client, self.notebook = client, client.nb

    def run(self, source):
        self.notebook.cells.append(cell := nbformat.v4.new_code_cell(source))
        return self.client.execute_cell(cell, len(self.notebook.cells) - 1)

    def value(self, expression):
        return self.run(expression).outputs[-1].data["text/plain"]


def shown(cell, form="text/html"):
    return "\n".join(output.get("data", {}).get(form, "") for output in cell.outputs)


@pytest.fixture
def kernel(folder):
    client = NotebookClient(nbformat.v4.new_notebook(), store_widget_state=False, allow_errors=True)
    client.reset_execution_trackers()
    with client.setup_kernel(cwd=str(folder)):
        kernel = Kernel(client)
        kernel.run("%load_ext jupyter_varshape")
        assert kernel.value("import sys; sys.executable") == repr(sys.executable)
        yield kernel


def test_the_cell_answers_without_tensorflow(kernel):
    cell = kernel.run(DECLARE)
    assert cell.outputs[0].data["text/plain"].startswith("Accepts H and W that are multiples of 8")
    assert any(WIDGET in output.data for output in cell.outputs)
    assert kernel.value("'tensorflow' in sys.modules") == "False"


def test_later_calls_update_the_statistics_and_nbconvert_keeps_all(kernel):
    cell = kernel.run(DECLARE)
    assert "No calls yet" in shown(cell)
    kernel.run("import numpy as np\nfor side in 8, 16: net(np.zeros((1, side, 8, 3), 'float32'))")
    assert "2 calls" in shown(cell)
    kernel.run("%%capture\nfor side in 8, 16: net(np.zeros((1, side, 8, 3), 'float32'))")
    page, _ = HTMLExporter().from_notebook_node(kernel.notebook)
    for words in "multiples of 8", "skip2", "4 calls, 2 hits, 2 traces", "8 -&gt; 16":
        assert words in page


def test_results_are_pictures_that_nbconvert_keeps(kernel):
    kernel.run("import jupyter_varshape as vs; net = vs.load('unet')")
    kernel.run("%varshape run net photos --as kept")
    for source in "net('photos/a.png')", "net.run('photos')", "kept", "kept[0]":
        assert shown(kernel.run(source)).count("<img") == 2
    page, _ = HTMLExporter().from_notebook_node(kernel.notebook)
    assert page.count('src="data:image/jpeg') == 10


def test_running_a_cell_again_leaks_nothing(kernel):
    census = (
        "import gc, threading, ipywidgets, jupyter_varshape as vs; gc.collect()\n"
        "[sum(issubclass(type(o), kind) for o in gc.get_objects()) for kind in (ipywidgets.Widget, vs.Model)]"
    )
    kernel.run(DECLARE)
    first = kernel.value(census)
    for source in [DECLARE, DECLARE, "%reload_ext jupyter_varshape", DECLARE, DECLARE]:
        kernel.run(source)
    assert kernel.value(census) == first == "[4, 1]"


@pytest.mark.parametrize(("before", "replaces"), [("", True), ("precious = 1\n", False)])
def test_init_never_overwrites_other_code(kernel, before, replaces):
    replies = []
    kernel.client.on_cell_executed = lambda execute_reply, **_: replies.append(execute_reply["content"])
    kernel.run(f"{before}%varshape init unet\n")
    [payload] = replies[0]["payload"]
    assert (payload["replace"], payload["text"].split()[:2]) == (replaces, ["%%varshape", "unet"])


def test_an_error_is_one_short_message(kernel):
    [output] = kernel.run("%%varshape unet\nimage: (N, H?, W?").outputs
    assert output.ename == "SpecError"
    assert output.traceback == [f"SpecError: {output.evalue}"]


def test_names_stay_text(kernel):
    html = shown(kernel.run("%varshape table odd.pb"))
    assert escape(models.ODD_NAME[:12]) in html
    assert "<img" not in html


@pytest.mark.parametrize(
    ("model", "spec", "words"),
    [
        ("models/mtcnn_pnet", "(N, H?, W?, C)", "and up"),
        ("models/unet_pancreatic", "(N, H?, W?, C)", "multiples of"),
        ("models/fsrcnn_x3", "(N, H?, W?, C)", "any H and W"),
        ("cases/unet_concat", "(N, C, H?, W?)", "multiples of 8"),
        ("cases/fpn_add", "(N, H?, W?, C)", "25 to 32, 57 to 64"),
    ],
)
def test_published_models(shared, kernel, model, spec, words):
    cell = kernel.run(f"%%varshape '{shared / model}'\n{spec}")
    assert words in cell.outputs[0].data["text/plain"].splitlines()[0]
    assert "Conv2D" in shown(cell)
