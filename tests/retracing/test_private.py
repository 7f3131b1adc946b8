"""When a new TensorFlow moves something private, this says what."""

import ast
import functools
import importlib
import importlib.util
import inspect
from pathlib import Path

import pytest
import tensorflow as tf

# Read, not imported: the import itself fails once a module has moved.
SOURCE = ast.parse(Path(importlib.util.find_spec("jupyter_varshape.bridge.private").origin).read_text())
MODULES = {
    alias.name: f"{node.module}.{alias.name}"
    for node in SOURCE.body
    if isinstance(node, ast.ImportFrom) and node.module.startswith("tensorflow.")
    for alias in node.names
}
MEMBERS = {
    (MODULES[node.value.id], node.attr)
    for node in ast.walk(SOURCE)
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id in MODULES
}


def moved(what):
    return (
        f"TensorFlow {tf.__version__} has moved or changed {what}. Update jupyter_varshape/bridge/private.py."
    )


@pytest.mark.parametrize(("module", "member"), sorted(MEMBERS))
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
    from jupyter_varshape.bridge import private

    parameters = inspect.signature(private.tracing_compilation._maybe_define_function).parameters
    assert list(parameters) == ["args", "kwargs", "tracing_options"], moved("_maybe_define_function")

    class Listener:
        traced, ran = (traces := []).append, (runs := []).append

    function = tf.function(lambda x: x + 1, jit_compile=True, autograph=False)
    listener, start = Listener(), private.next_serial()
    private.hooks.add(listener)
    try:
        function(tf.ones([2]))
    finally:
        private.hooks.remove(listener)
    assert [trace.function for trace in listener.traces] == [function], moved("where traces are made")
    assert len(listener.runs) == 1, moved("where functions are run")
    atomic = listener.runs[0].atomic
    assert private.xla_parts_of(atomic) == [atomic], moved("the _XlaMustCompile attribute")
    assert start < private.serial_of(atomic) < private.next_serial(), moved("the numbers in function names")
