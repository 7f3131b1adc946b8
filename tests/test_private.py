"""When a new TensorFlow moves something private, this says what."""

import ast
import functools
import importlib
import inspect
import subprocess
import sys
from pathlib import Path

import pytest
import tensorflow as tf

import jupyter_varshape


def members_used_by(path):
    # Read, not imported: the import itself fails once a module has moved.
    source = ast.parse((Path(jupyter_varshape.__file__).parent / path).read_text())
    modules = {
        alias.name: f"{node.module}.{alias.name}"
        for node in source.body
        if isinstance(node, ast.ImportFrom) and node.module.startswith("tensorflow.")
        for alias in node.names
    }
    return {
        (modules[node.value.id], node.attr)
        for node in ast.walk(source)
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id in modules
    }


FOR_CALLS, FOR_WATCHES = members_used_by("bridge/private.py"), members_used_by("retracing/internals.py")

# TensorFlow keeps its own references, as it would after a move: only the package finds each name gone.
WITHOUT_MODULES = """
import builtins, sys
import numpy as np, pytest, tensorflow as tf

folder, *gone = sys.argv[1:]
real_import = builtins.__import__

def moved_import(name, globals=None, locals=None, fromlist=(), level=0):
    if (globals or {}).get("__name__", "").startswith("jupyter_varshape"):
        if {name, *(f"{name}.{member}" for member in fromlist or ())} & set(gone):
            raise ImportError(f"cannot import from {name}")
    return real_import(name, globals, locals, fromlist, level)

builtins.__import__ = moved_import
import jupyter_varshape as vs

module = tf.Module()
module.f = tf.function(lambda x: {"y": 2 * x}, input_signature=[tf.TensorSpec([None, None])], autograph=False)
tf.saved_model.save(module, f"{folder}/saved", signatures=module.f)
model, x = vs.load(f"{folder}/saved", "(N, T?)"), np.ones((1, 3), "float32")
for _ in range(12):
    np.testing.assert_array_equal(model(x)["y"], 2 * x)
model.export(f"{folder}/exported")
exported = tf.saved_model.load(f"{folder}/exported").signatures["serving_default"]
np.testing.assert_array_equal(exported(x=x)["y"], 2 * x)
with pytest.raises(vs.VarshapeError, match="has moved"):
    vs.watch()
"""


def moved(what):
    return f"TensorFlow {tf.__version__} has moved or changed {what}."


def test_calls_and_exports_work_without_all_that_only_a_watch_needs(tmp_path):
    gone = {module for module, _ in FOR_WATCHES} - {module for module, _ in FOR_CALLS}
    assert any(module.endswith("tracing_compilation") for module in gone)
    subprocess.run([sys.executable, "-c", WITHOUT_MODULES, tmp_path, *gone], check=True)


@pytest.mark.parametrize(("module", "member"), sorted(FOR_CALLS | FOR_WATCHES))
def test_module_member_exists(module, member):
    try:
        getattr(importlib.import_module(module), member)
    except (ImportError, AttributeError):
        pytest.fail(moved(f"{module}.{member}"), pytrace=False)


@pytest.mark.parametrize(
    "path",
    [
        "function._function_cache._primary",
        "function._descriptor_cache",
        "function._clone",
        "function._get_concrete_function_garbage_collected",
        "function._list_all_concrete_functions_for_serialization",
        "function._jit_compile",
        "function._autograph",
        "function._reduce_retracing",
        "concrete._inference_function.cached_definition",
        "concrete._inference_function.children",
        "concrete._inference_function.call_flat",
        "concrete._inference_function.function_type.flat_inputs",
    ],
)
def test_attribute_exists(path):
    function = tf.function(lambda: 1, autograph=False)
    root, *names = path.split(".")
    try:
        functools.reduce(getattr, names, function if root == "function" else function.get_concrete_function())
    except AttributeError:
        pytest.fail(moved(path), pytrace=False)


def test_hooks_still_lie_on_the_path_of_a_call():
    from jupyter_varshape.retracing import internals

    parameters = inspect.signature(internals.tracing_compilation._maybe_define_function).parameters
    assert list(parameters) == ["args", "kwargs", "tracing_options"], moved("_maybe_define_function")

    class Listener:
        traced, ran = (traces := []).append, (runs := []).append

    function = tf.function(lambda x: x + 1, jit_compile=True, autograph=False)
    listener, start = Listener(), internals.next_serial()
    internals.hooks.add(listener)
    try:
        function(tf.ones([2]))
    finally:
        internals.hooks.remove(listener)
    assert [trace.function for trace in listener.traces] == [function], moved("where traces are made")
    assert len(listener.runs) == 1, moved("where functions are run")
    atomic = listener.runs[0].atomic
    assert internals.xla_parts_of(atomic) == [atomic], moved("the _XlaMustCompile attribute")
    assert start < internals.serial_of(atomic) < internals.next_serial(), moved(
        "the numbers in function names"
    )
