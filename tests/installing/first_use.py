"""A script for a fresh install, outside the checkout: a real call, and each other way in."""

import json
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from PIL import Image

import jupyter_varshape as vs

assert Path(vs.__file__).is_relative_to(sys.prefix)
image = keras.Input((None, None, 3), name="image")
halved = keras.layers.MaxPool2D()(keras.layers.Conv2D(3, 3, padding="same")(image))
network = keras.Model(image, keras.layers.Add()([image, keras.layers.UpSampling2D()(halved)]))
network.export("model")

pixels = np.random.default_rng(0).integers(0, 256, (8, 12, 3), np.uint8)
model = vs.load("model", "(N, H?, W?, C)")
assert "even" in model.summary or "multiples of 2" in model.summary, model.summary
(found,) = model(pixels[None]).values()
np.testing.assert_allclose(found, network(pixels[None].astype("float32")), atol=1e-2)
assert len(model.table()) > 3

Path("photos").mkdir()
Image.fromarray(pixels).save("photos/a.png")
assert model.run("photos").save("results").failures == 0
model.export("export", on_mismatch="pad")
(served,) = tf.saved_model.load("export")(tf.zeros([1, 5, 7, 3])).values()
assert served.shape == (1, 5, 7, 3)

scripts = Path(sys.executable).parent
verdict = subprocess.run(
    [scripts / "varshape", "check", "model", "H=8", "W=8", "--json"], capture_output=True
)
assert json.loads(verdict.stdout)["status"] == "ok", verdict
subprocess.run([scripts / "ipython", "--ext=jupyter_varshape", "-c", "%varshape sizes model"], check=True)
listed = subprocess.run([scripts / "jupyter-labextension", "list"], capture_output=True, text=True)
assert "OK" in next(line for line in listed.stderr.splitlines() if "jupyter-varshape" in line), listed
