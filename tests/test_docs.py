"""Each page's Python blocks run, in order, in a shell of their own, and its links lead somewhere."""

import os
import re
import shutil
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from jupyter_varshape.rules.registry import RULES
from tests.ui import models

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RELEASED_PAGES = sorted(ROOT.glob("tests/released/*/snippets/*.md"))  # their programs must keep working
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    root = tmp_path_factory.mktemp("docs")
    models.export_unet(root / "models" / "unet", (None, None, None, 3), levels=4)
    models.export_unet(root / "models" / "fixed", (1, 64, 64, 3))
    models.write_photos(root / "photos")
    return root


@pytest.fixture
def shell(examples, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(examples, tmp_path / "work"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    InteractiveShell.clear_instance()
    with patch.dict(RULES):  # a page may add its own
        yield InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    InteractiveShell.clear_instance()


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES + RELEASED_PAGES if BLOCK.search(page.read_text("utf-8"))],
    ids=lambda page: f"{page.parents[1].name}-{page.name}" if page in RELEASED_PAGES else page.name,
)
def test_the_snippets_run(page, shell):
    for block in BLOCK.findall(page.read_text("utf-8")):
        shell.run_cell(block).raise_error()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
