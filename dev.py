"""Open the tour in JupyterLab, or run the tests. Either sets up .venv first.

python3 dev.py lab [JupyterLab's arguments]
python3 dev.py test [pytest's arguments]
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

# For each command: the extras that it needs, and what Python then runs.
COMMANDS = {
    "lab": ("examples", ["-m", "jupyterlab", "--LabApp.default_url=/lab/tree/examples/1_tour.ipynb"]),
    "test": ("test", ["-m", "pytest"]),
}

# An editable install copies the extension, so a new bundle needs a new install, as a new dependency does.
INSTALL_INPUTS = ("pyproject.toml", "labextension/bundle.sha256")


def install(extra: str) -> None:
    wanted = hashlib.sha256(b"".join((ROOT / name).read_bytes() for name in INSTALL_INPUTS)).hexdigest()
    receipt = ENVIRONMENT / f"installed-{extra}"
    if receipt.exists() and receipt.read_text() == wanted:
        return
    print(f"Installing into {ENVIRONMENT}. The first time takes a few minutes.", flush=True)
    # Made again by another Python, a working environment would become a mixture of the two.
    if not (PYTHON.exists() and any(ENVIRONMENT.glob("installed-*"))):
        venv.create(ENVIRONMENT, clear=not PYTHON.exists(), with_pip=True, symlinks=os.name != "nt")
    pip = [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    if subprocess.call([*pip, "--editable", f".[{extra}]"], cwd=ROOT):
        sys.exit("The install failed: pip's message is above.")
    receipt.write_text(wanted)


def run(arguments: list[str]) -> int:
    path = os.pathsep.join([str(PYTHON.parent), *os.get_exec_path()])
    process = subprocess.Popen([PYTHON, *arguments], cwd=ROOT, env={**os.environ, "PATH": path})
    while True:
        try:
            return process.wait()
        except KeyboardInterrupt:
            continue  # The child got the Ctrl-C too, and decides whether to stop.


def main() -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("jupyter_varshape needs Python 3.11 or later.")
    if len(sys.argv) < 2 or sys.argv[1] not in COMMANDS:
        sys.exit(__doc__)
    extra, command = COMMANDS[sys.argv[1]]
    install(extra)
    return run([*command, *sys.argv[2:]])


if __name__ == "__main__":
    sys.exit(main())
