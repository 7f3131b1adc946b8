"""Real JupyterLab in Chromium, all on loopback. The browser tests and a benchmark drive it."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import nbformat
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 60_000
SERVER_OPTIONS = [
    "--no-browser",
    "--allow-root",
    "--ip=127.0.0.1",
    "--port=0",
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
    "--LabApp.expose_app_in_browser=True",
]
BROWSER_OPTIONS = [
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


class Lab:
    def __init__(self, page, url, root):
        self.page, self.url, self.root = page, url, root

    def open(self, name, *sources):
        """Opens a notebook on its own, writing it first if cells are given."""
        if sources:
            kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
            cells = [nbformat.v4.new_code_cell(source) for source in sources]
            nbformat.write(
                nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), self.root / name
            )
        self.page.goto(self.url.format(path=f"lab/tree/{name}") + "&reset")
        self.wait_until_idle()

    def wait_until_idle(self):
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus === 'idle'"
        )

    def command(self, name, **arguments):
        self.page.evaluate("async ([n, a]) => { await jupyterapp.commands.execute(n, a) }", [name, arguments])

    def run(self, index):
        self.page.evaluate("i => { jupyterapp.shell.currentWidget.content.activeCellIndex = i }", index)
        self.command("notebook:run-cell")
        return self.cell(index)

    def cell(self, index):
        return self.page.locator(f'.jp-Notebook:visible .jp-Cell[data-windowed-list-index="{index}"]')

    def stop_kernels(self):
        self.page.evaluate("() => jupyterapp.serviceManager.sessions.shutdownAll()")


@contextmanager
def running_lab(root, width=1400, height=1200):
    expect.set_options(timeout=PATIENCE_MS)
    with _server(root) as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium(), args=BROWSER_OPTIONS)
        page = browser.new_page(viewport={"width": width, "height": height})
        page.set_default_timeout(PATIENCE_MS)
        page.on("dialog", lambda dialog: dialog.accept())
        yield Lab(page, url, root)
        browser.close()


@contextmanager
def _server(root):
    token = secrets.token_hex()
    with tempfile.TemporaryDirectory() as home:
        folders = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
        environment = {**os.environ, **dict.fromkeys(folders, home), "JUPYTER_TOKEN": token}
        environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
        settings = Path(home, "lab/user-settings/@jupyterlab/apputils-extension")
        settings.mkdir(parents=True)
        (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
        log = Path(home, "server.log")
        with log.open("w") as output:
            command = [sys.executable, "-m", "jupyterlab", *SERVER_OPTIONS]
            server = subprocess.Popen(command, cwd=root, env=environment, stdout=output, stderr=output)
        try:
            deadline = time.monotonic() + PATIENCE_MS / 1000
            while "is running at" not in log.read_text():
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
            port = json.loads(Path(home, f"jpserver-{server.pid}.json").read_text())["port"]
            yield f"http://127.0.0.1:{port}/{{path}}?token={token}"
        finally:
            server.terminate()
            server.wait()
