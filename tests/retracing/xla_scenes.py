"""Run by test_compiles.py with XLA's compile log on. Each scene ends with a line of what the watch said."""

import json
import re
import sys
from contextlib import contextmanager

import keras
import numpy as np
import tensorflow as tf

from jupyter_varshape.retracing import watch

OPEN = [tf.TensorSpec([None])]


@contextmanager
def scene(name, function=None):
    print("BEGIN", file=sys.stderr, flush=True)
    with watch(function) as w:
        yield w
    compiles = w.events[w.events.kind == "compile"]
    said = {"name": name, "traces": w.traces, "compiles": w.compiles, **compiles.to_dict("list")}
    print("END", json.dumps(said), file=sys.stderr, flush=True)


def jitted(**options):
    return tf.function(lambda x: x * x, jit_compile=True, **options)


def call(function, *sizes):
    for size in sizes:
        function(tf.ones([size]))


f = jitted(input_signature=OPEN)
with scene("one trace") as w:
    call(f, 1, 2, 2, 3, 1)
with scene("a later watch"):
    call(f, 1, 4)
assert "leave out jit_compile" in w.advice.replace("\n# ", " ")
f = tf.function(f.python_function, input_signature=OPEN)
with scene("advice"):
    call(f, 1, 2, 2, 3, 1)

f = jitted()
with scene("retraces"):
    call(f, 1, 2, 1)
call(f, 3)
with scene("warm"):
    call(f, 1, 3)

f = jitted(input_signature=OPEN)
outer = tf.function(lambda x: f(x) + 1, input_signature=OPEN)
with scene("nested", f) as w:
    call(outer, 1, 2, 2)
    call(f, 1)

with scene("nested in XLA"):
    call(tf.function(lambda x: f(x) + 1, jit_compile=True, input_signature=OPEN), 1, 2)

with scene("gradient", f):
    for size in (5, 6, 6):
        x = tf.ones([size])
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = f(x)
        tape.gradient(y, x)

model = keras.Sequential([keras.Input((None, 3)), keras.layers.Dense(1)])
model.compile("sgd", "mse", jit_compile=True)
with scene("keras fit"):
    for length in (2, 3, 4, 4):
        model.fit(np.ones((2, length, 3)), np.ones((2, length, 1)), verbose=0)
with scene("keras predict") as w:
    for length in (2, 3, 4, 4, 2):
        model.predict(np.ones((2, length, 3)), verbose=0)
exec("\n".join(re.findall("^#     (.*)", w.advice, re.MULTILINE)))
with scene("keras advice"):
    model.predict(np.ones((2, 9, 3)), verbose=0)
