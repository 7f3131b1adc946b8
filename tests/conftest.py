import os
from pathlib import Path

import pytest
from hypothesis.internal.conjecture import providers

from jupyter_varshape.analysis import walk
from jupyter_varshape.analysis.memory.onednn import onednn_is_on
from jupyter_varshape.errors import VarshapeError
from jupyter_varshape.rules.registry import RULES

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# Hypothesis also draws constants from whichever of our modules are imported, so a seed alone fixes nothing.
providers.is_local_module_file = lambda _: False
_TESTS = Path(__file__).resolve().parent
# oneDNN runs some sizes that TensorFlow's own kernels refuse. Verdicts follow the stricter, and these tests
# compare them with execution. Its pool also hides what a second call in one process takes.
_STRICT = [
    _TESTS / name
    for name in (
        "rules",
        "sweeps",
        "analysis/test_verdicts.py",
        "analysis/test_memory.py",
        "rewrite/test_random_twins.py",
    )
]


def _is_strict(path):
    return any(Path(path).resolve().is_relative_to(each) for each in _STRICT)


def pytest_configure(config):
    """oneDNN is chosen once for a process. It is as users have it, unless only strict tests are named."""
    config.addinivalue_line("markers", "damaged: has graphs on which a built-in rule may raise")
    if config.args and all(_is_strict(each.partition("::")[0]) for each in config.args):
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")


def pytest_runtest_setup(item):
    if _is_strict(item.path) and onednn_is_on():
        pytest.skip("needs TF_ENABLE_ONEDNN_OPTS=0")
    if item.get_closest_marker("gpu"):
        import tensorflow as tf

        if not tf.config.list_physical_devices("GPU"):
            pytest.skip("TensorFlow finds no GPU")


@pytest.fixture(scope="session")
def shared():
    """The folder of published models and hard cases, which lies beside the project."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "models").is_dir():
        pytest.skip("the folder ../shared, with the published models, is absent")
    return folder


@pytest.fixture(scope="session")
def zoo(tmp_path_factory):
    from zoo import Zoo  # it imports TensorFlow

    return Zoo(tmp_path_factory.mktemp("zoo"))


@pytest.fixture(autouse=True)
def _forget_rules():
    built_in = dict(RULES)
    yield
    RULES.clear()
    RULES.update(built_in)


@pytest.fixture(autouse=True)
def _no_excuses(request, monkeypatch):
    """For users, a rule that raises makes the verdict unknown. Here that would hide a fault of ours."""
    excuse = walk.excuse

    def only_for_others(node, error):
        is_ours = node.op in RULES and RULES[node.op].__module__.startswith("jupyter_varshape.")
        if is_ours and not isinstance(error, VarshapeError):
            pytest.fail(f"the rule raised {error!r} at {node}")
        return excuse(node, error)

    if not request.node.get_closest_marker("damaged"):
        monkeypatch.setattr(walk, "excuse", only_for_others)
