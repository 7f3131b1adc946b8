import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

EXAMPLES = Path(__file__).parents[2] / "examples"
TOUR, *OTHERS = sorted(EXAMPLES.glob("*.ipynb"))


@pytest.fixture(scope="module")
def workplace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    shutil.copy(EXAMPLES / "tutorial.py", folder)
    return folder


@pytest.mark.parametrize(
    "path",
    [TOUR, *(pytest.param(path, marks=pytest.mark.slow) for path in OTHERS)],
    ids=lambda path: path.stem,
)
def test_a_tutorial_runs_and_draws(path, workplace):
    notebook = nbformat.read(path, as_version=4)
    assert "widgets" not in notebook.metadata
    NotebookClient(notebook, timeout=300).execute(cwd=str(workplace))
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    shown = [each for output in outputs for each in output.get("data", {}).items()]
    assert any(form.startswith("image/") or "<img " in content for form, content in shown)
