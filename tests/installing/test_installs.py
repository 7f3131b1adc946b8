"""Installs from the package index into new environments. Each takes minutes."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
PYTHONS = re.findall(r"Python :: (3\.\d+)", " ".join(PROJECT["classifiers"]))
REQUIRED = [*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["keras2"]]
LOWEST = dict(re.match(r"([\w-]+)>=([\d.]+)", each).groups() for each in REQUIRED)


def find_python(version):
    pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser()
    for python in filter(
        None, [*pyenv.glob(f"versions/{version}.*/bin/python"), shutil.which(f"python{version}")]
    ):
        if subprocess.run([python, "-c", "import ensurepip"], capture_output=True).returncode == 0:
            return python
    return None


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Gives the Python of a new environment, once it has passed a first use."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)

    def install(version, *requirements):
        base = find_python(version) or pytest.skip(f"there is no Python {version}")
        subprocess.run([base, "-m", "venv", "environment"], check=True)
        python = tmp_path / "environment/bin/python"
        subprocess.run([python, "-m", "pip", "install", "-q", "--no-compile", *requirements], check=True)
        subprocess.run([python, Path(__file__).with_name("first_use.py")], check=True)
        return python

    yield install
    shutil.rmtree(tmp_path / "environment", ignore_errors=True)  # gigabytes


@pytest.mark.slow
def test_the_wheel_works_on_the_newest_python(install, wheel):
    version = next(filter(find_python, reversed(PYTHONS)))
    print(f"The newest Python here is {version}.")
    install(version, wheel)


@pytest.mark.slow
@pytest.mark.parametrize("version", PYTHONS[:-1])
def test_the_checkout_installs_on_older_pythons(install, version):
    install(version, ROOT)


@pytest.mark.slow
def test_the_lower_bounds_are_true(install, wheel):
    pins = [f"{name}=={version}" for name, version in LOWEST.items()]
    python = install(PYTHONS[0], f"{wheel}[test]", *pins)
    tests = [f"tests/{each}" for each in "batches data export pipeline spec tiling ui/test_magics.py".split()]
    subprocess.run([python, "-m", "pytest", "-q", "-p", "no:cacheprovider", *tests], cwd=ROOT, check=True)


def test_the_least_jupyterlab_is_the_one_that_the_extension_demands():
    built = json.loads((ROOT / "labextension/prebuilt/package.json").read_text("utf-8"))
    assert built["dependencies"]["@jupyterlab/application"] == f"^{LOWEST['jupyterlab']}"
