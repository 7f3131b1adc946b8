"""From a slider's move to the painted table, in JupyterLab in Chromium, against TensorFlow's retrace."""

import statistics
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import keras_export, print_table, seconds
from tests.ui.lab import running_lab

# Refused sizes are here too: they need an explanation, and the table opens at the layer to blame.
SIZES = [*range(161, 417, 3), *range(5, 29, 2)]
RETRACED = range(161, 417, 63)

MOVE = """async (explorer, size) => {
    const slider = explorer.querySelector('input[type="range"][aria-label="H"]');
    const answered = new Promise((resolve) => {
        const observer = new MutationObserver(() => {
            const verdict = explorer.querySelector('[role="status"]').textContent;
            if (!verdict.includes(` ${size} x ${size} `)) return;
            observer.disconnect();
            resolve();
        });
        observer.observe(explorer, { subtree: true, childList: true, characterData: true });
    });
    const start = performance.now();
    slider.value = size;
    slider.dispatchEvent(new Event("input", { bubbles: true }));
    await answered;
    // A task that a frame's callback posts runs once that frame is painted.
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    return performance.now() - start;
}"""


def explorer_times(path):
    with tempfile.TemporaryDirectory() as root, running_lab(Path(root)) as lab:
        lab.open("bench.ipynb", "%load_ext jupyter_varshape", f"%%varshape '{path}'\n(N, H?, W?, C)")
        lab.run(0)
        explorer = lab.run(1).locator(".vs-explorer")
        explorer.get_by_role("button", name="Unfold all").click()
        lab.page.wait_for_timeout(2000)
        return [explorer.evaluate(MOVE, size) for size in SIZES]


def retrace_times(path):
    import tensorflow as tf

    tf.get_logger().setLevel("ERROR")  # the retraces are meant
    saved = tf.saved_model.load(str(path))
    function = tf.function(lambda image: saved.signatures["serving_default"](image=image))
    function(tf.zeros([1, 64, 64, 3]))
    return [1000 * seconds(lambda size=size: function(tf.zeros([1, size, size, 3]))) for size in RETRACED]


def main():
    path = keras_export("DenseNet121").resolve()
    ours, theirs = explorer_times(path), retrace_times(path)
    rows = [["slider to painted table", ours], ["TensorFlow's retrace and first call", theirs]]
    print_table(
        ["DenseNet121, a new size", "sizes", "median, ms", "95th percentile, ms", "slowest, ms"],
        [[name, len(times), *np.percentile(times, [50, 95, 100]).tolist()] for name, times in rows],
    )
    print(f"\nThe explorer takes 1/{statistics.median(theirs) / statistics.median(ours):.0f} of the time.")


if __name__ == "__main__":
    main()
