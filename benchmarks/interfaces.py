"""Each feature through Python and its magic in a real kernel, and through the `varshape` command."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from jupyter_client.manager import run_kernel

from benchmarks.common import keras_export, print_table, seconds
from benchmarks.feed import jpegs
from benchmarks.tiling import exported

SPEC = "(N, H?, W?, 3)"
# The Python, and the magic's line. Each gets a model of its own that has not been asked anything.
ASKING = {
    "sizes": ("str(m.sizes('H')), m.summary", "sizes m"),
    "check": ("str(m.check(H=500, W=500))", "check m H=500 W=500"),
    "table": ("m.table(H=512, W=512)", "table m H=512 W=512"),
    "field": ("m.receptive_field()", "field m"),
    "largest": ("m.largest('1GB')", "largest m --memory 1GB"),
}
RUNNING = {
    "explore": (None, "explore m"),
    "call": ("m(photo, on_mismatch='pad')", "show m {photo} --on-mismatch pad"),
    "run": ("r = list(m.run(photos, on_mismatch='pad'))", "run m {photos} --on-mismatch pad --as r"),
    "save": (
        "m.run(photos, on_mismatch='pad').save(out, overwrite=True)",
        "run m {photos} --on-mismatch pad --out {out} --overwrite",
    ),
    "tiled": ("r = m.tiled(scan, memory='300MB')", "tiled m {scan} --memory 300MB --as r"),
    "export": ("m.export(served, overwrite=True)", "export m {served} --overwrite"),
}


def execute(kernel, code):
    reply = kernel.execute_interactive(code, output_hook=lambda _: None)["content"]
    assert reply["status"] == "ok", reply["evalue"]


def timings(kernel, path):
    def timed(code):
        execute(kernel, f"m = vs.load({str(path)!r}, {SPEC!r})")
        return 1e3 * seconds(partial(execute, kernel, code))

    def command(line):
        words = [Path(sys.executable).with_name("varshape"), *line.replace(" m", f" {path}", 1).split()]
        return 1e3 * seconds(partial(subprocess.run, [*words, "--spec", SPEC], capture_output=True))

    timed(RUNNING["call"][0])  # imports
    for name, (python, line) in (ASKING | RUNNING).items():
        yield (
            name,
            timed(python) if python else "",
            timed(f"%varshape {line}"),
            command(line) if name in ASKING else "",
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, run_kernel() as kernel:
        photos = jpegs(folder, [(200 + 3 * at, 330 - 2 * at) for at in range(50)])
        places = {"photo": photos[0], "photos": str(Path(photos[0]).parent)}
        places |= {"scan": jpegs(folder, [(2048, 2048)])[0], "out": f"{folder}/out", "served": f"{folder}/1"}
        execute(
            kernel, f"%load_ext jupyter_varshape\nimport jupyter_varshape as vs\nglobals().update({places})"
        )
        for path in exported("small_unet"), keras_export("InceptionResNetV2"):
            print_table([f"{path.name}, ms", "Python", "magic", "command"], list(timings(kernel, path)))
