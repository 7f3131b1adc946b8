import linecache
import textwrap

import numpy as np
import pytest
import tensorflow as tf

from jupyter_varshape.retracing import watch


class Script:
    """A user's module, run piece by piece, from files so that AutoGraph finds the source."""

    def __init__(self, folder):
        self.folder = folder
        self.names = {"__name__": "script", "tf": tf, "np": np}

    def run(self, source):
        path = self.folder / f"piece{len(list(self.folder.iterdir()))}.py"
        path.write_text(textwrap.dedent(source).lstrip("\n"))
        linecache.checkcache(str(path))
        exec(compile(path.read_text(), str(path), "exec"), self.names)

    def watch(self, source):
        with watch() as w:
            self.run(source)
        return w

    def __getitem__(self, expression):
        return eval(expression, self.names)


def prose(advice):
    return " ".join(advice.replace("\n# ", " ").split())


@pytest.fixture
def script(tmp_path):
    return Script(tmp_path)
