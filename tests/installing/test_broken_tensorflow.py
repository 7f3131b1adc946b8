import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
WAYS_IN = """
import sys
from pathlib import Path
import numpy as np
from IPython.core.interactiveshell import InteractiveShell
import jupyter_varshape as vs

source, photos = sys.argv[1] + "/source", sys.argv[1] + "/photos"
model = vs.load(source, "(N, H?, W?, C)")
assert model.accepts(H=8, W=8)
Path("a.keras").touch()
shell = InteractiveShell.instance()
shell.run_line_magic("load_ext", "jupyter_varshape")

for way in [
    "model(np.zeros((1, 8, 8, 3)))",
    "list(model.run(photos))",
    "model.export('export')",
    "model.concrete(H=8, W=8)",
    "model.warm_up([{'H': 8, 'W': 8}])",
    "vs.load(source, device='CPU')(np.zeros((1, 8, 8, 3)))",
    "vs.load('a.keras')",
    "vs.load('ram://model')",
    "vs.images(photos)",
    "vs.watch()",
    "shell.run_line_magic('varshape', f'run {source} {photos}')",
    "shell.run_line_magic('varshape', f'bench {source}')",
    "shell.run_line_magic('varshape', f'export {source} export')",
    "shell.run_cell_magic('varshape_watch', '', 'pass')",
]:
    try:
        eval(way)
    except Exception as error:
        if isinstance(error, vs.ModelError) and "cannot be imported (AttributeError: no such" in str(error):
            continue
        print(way, repr(error))
    else:
        print(way, "gave no error")
"""


def test_a_tensorflow_that_cannot_be_imported_is_our_own_error(tmp_path):
    (tmp_path / "tensorflow.py").write_text("raise AttributeError('no such name in NumPy')")
    environment = os.environ | {"PYTHONPATH": str(ROOT), "IPYTHONDIR": str(tmp_path)}
    command = [sys.executable, "-c", WAYS_IN, ROOT / "tests/released/849f2a7"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and not done.stdout, done.stdout + done.stderr
