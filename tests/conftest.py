import os
from pathlib import Path

import pytest

# oneDNN runs some sizes that TensorFlow's own kernels refuse, and verdicts follow the stricter.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")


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
