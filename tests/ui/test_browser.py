"""The explorer and the extension, in real JupyterLab in Chromium."""

import os
import re

import pytest
from playwright.sync_api import expect

from tests.ui import models
from tests.ui.lab import chromium, running_lab

LOAD = "%load_ext jupyter_varshape"
DECLARE = "%%varshape unet --as net --policy per-shape\nimage: (N, H?, W?, C)  # pixels\nwhere H <= 512"
CALL = "import numpy as np\nfor side in [8, 16] * 2: net(np.zeros((1, side, 8, 3), 'float32'))"


@pytest.fixture(scope="module")
def server(folder):
    if not chromium():
        assert not os.environ.get("VARSHAPE_REQUIRE_BROWSER"), "Chromium is required, and is not on PATH"
        pytest.skip("Chromium is not on PATH")
    with running_lab(folder) as lab:
        yield lab


@pytest.fixture
def lab(server):
    size = server.page.viewport_size
    yield server
    server.stop_kernels()
    server.page.set_viewport_size(size)


def explore(lab, name, cell, *later):
    lab.open(f"{name}.ipynb", LOAD, cell, *later)
    lab.run(0)
    explorer = lab.run(1).locator(".vs-explorer")
    expect(explorer).to_be_visible()
    return explorer


def box(explorer, axis):
    return explorer.get_by_role("spinbutton", name=axis, exact=True)


def test_from_a_failing_size_to_the_nearest(lab):
    explorer = explore(lab, "controls", DECLARE)
    verdict = explorer.get_by_role("status")
    explorer.get_by_role("slider", name="H").fill("60")
    expect(verdict).to_contain_text("60 x 60 fails at skip2")
    expect(explorer.locator("tr.vs-blamed")).to_contain_text("skip2")
    expect(explorer.locator("tr.vs-blamed").get_by_role("img", name="fails")).to_be_in_viewport()

    explorer.get_by_role("button", name="H = 64, W = 64").click()
    expect(verdict).to_contain_text("64 x 64 is accepted")
    expect(explorer.locator("tr.vs-blamed")).to_have_count(0)
    expect(explorer.locator(".vs-verdict")).to_contain_text("output_0 (1, 64, 64, 2)")
    expect(explorer.locator("tr", has_text="pool2")).to_contain_text("(1, 8, 8, 4)")

    explorer.get_by_label("Keep H = W").uncheck()
    explorer.get_by_role("button", name="Next accepted W").press("Enter")
    expect(verdict).to_contain_text("64 x 72 is accepted")
    explorer.get_by_role("application").press("ArrowDown")
    expect(verdict).to_contain_text("65 x 72 fails")
    explorer.get_by_role("application").click(position={"x": 127, "y": 124})
    expect(verdict).to_contain_text("64 x 64 is accepted")  # the click was on 65 x 66, and snapped

    explorer.get_by_role("slider", name="W").press("ArrowUp")
    expect(verdict).to_contain_text("64 x 65 fails")
    explorer.get_by_role("button", name="Previous accepted W").click()
    box(explorer, "H").fill("4096")
    box(explorer, "H").press("Enter")
    expect(verdict).to_contain_text("H <= 512")


def test_a_drag_sends_only_its_first_and_latest_size(lab):
    explorer = explore(lab, "drag", DECLARE)
    asked = explorer.get_by_role("slider", name="H").evaluate(
        """async (slider) => {
            const asked = [];
            jupyterapp.shell.currentWidget.sessionContext.session.kernel.anyMessage.connect((_, { msg }) => {
                if (msg.content.data?.content?.type === "show") asked.push(msg.content.data.content.sizes.H);
            });
            for (let size = 100; size <= 200; size++) {
                slider.value = size;
                slider.dispatchEvent(new Event("input", { bubbles: true }));
            }
            while (!asked.includes(200)) await new Promise(requestAnimationFrame);
            return asked;
        }"""
    )
    assert asked == [100, 200]
    expect(explorer.get_by_role("status")).to_contain_text("200 x 200 is accepted")


def test_a_thousand_layers_fold_filter_and_scroll_to_the_failure(lab):
    explorer = explore(lab, "long", "%varshape explore long.pb --spec '(N, H?, W?, C)'")
    explorer.get_by_role("button", name="stage0", exact=True).click()
    expect(explorer.get_by_role("rowheader", name="layer1", exact=True)).to_be_visible()
    explorer.get_by_role("button", name="Unfold all").click()
    explorer.get_by_role("slider", name="H").fill("30")
    expect(explorer.locator("tr.vs-blamed")).to_be_in_viewport()
    expect(explorer.locator("tr.vs-blamed")).to_contain_text("blocks")
    assert explorer.locator("tr").count() < 50
    explorer.get_by_role("searchbox").fill("layer77")
    expect(explorer.get_by_role("rowheader")).to_have_count(11 + 1)  # the blamed layer stays


def test_names_stay_text(lab):
    explorer = explore(lab, "odd", "%varshape explore odd.pb --spec '(N, H?, W?, C)'")
    expect(explorer).to_contain_text(models.ODD_NAME.partition("\x1b")[0])
    expect(lab.cell(1).locator("img, mjx-container")).to_have_count(0)


def test_statistics_and_panel_follow_calls_a_restart_and_a_reopening(lab):
    explorer = explore(lab, "live", DECLARE, CALL)
    lab.page.evaluate("jupyterapp.shell.activateById('jupyter-varshape-panel')")
    panel = lab.page.locator(".vs-panel")
    calls = panel.locator("dl div", has_text="calls").locator("dd")
    expect(panel).to_contain_text("a multiple of 8")
    expect(calls).to_have_text("0")
    lab.run(2)
    expect(lab.cell(1)).to_contain_text("4 calls, 2 hits, 2 traces")
    expect(lab.cell(1).locator("rect.vs-trace").nth(1)).to_be_visible()
    expect(calls).to_have_text("4")

    explorer.get_by_role("slider", name="H").fill("60")
    expect(lab.cell(1).locator(".jp-RenderedHTML tr.vs-blamed")).to_be_hidden()
    expect(lab.cell(1).locator(".jp-RenderedHTML tr.vs-blamed")).to_be_attached()
    lab.command("docmanager:save")

    lab.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    expect(panel).to_contain_text("No models")
    expect(lab.cell(1).locator(".jp-RenderedHTML tr.vs-blamed")).to_be_visible()
    lab.run(0)
    lab.page.evaluate(
        """async () => {
            const { kernel } = jupyterapp.shell.currentWidget.sessionContext.session;
            await kernel.requestExecute({ code: "%varshape explore long.pb --as second" }).done;
        }"""
    )
    expect(panel.locator("h3")).to_have_text(["second"])

    lab.stop_kernels()
    lab.open("live.ipynb")
    expect(lab.cell(1).locator("tr.vs-blamed")).to_be_visible()
    expect(lab.cell(1).get_by_text("4 calls, 2 hits, 2 traces")).to_be_visible()
    expect(lab.cell(1).get_by_text("model not found")).to_have_count(2)
    expect(lab.cell(1).get_by_text("model not found").filter(visible=True)).to_have_count(0)


def test_after_a_reload_the_views_and_their_saved_copies_go_on_until_the_kernel_goes(lab):
    explorer = explore(lab, "reload", DECLARE, CALL)
    explorer.get_by_role("slider", name="H").fill("60")
    expect(explorer.get_by_role("status")).to_contain_text("60 x 60 fails")
    lab.command("docmanager:save")
    lab.open("reload.ipynb")
    expect(explorer.get_by_role("status")).to_contain_text("60 x 60 fails")

    lab.run(2)
    expect(lab.cell(1).get_by_text("4 calls, 2 hits").first).to_be_visible()
    explorer.get_by_role("slider", name="H").fill("72")
    expect(lab.cell(1).locator(".jp-RenderedHTML .vs-verdict")).to_contain_text("72 x 72 is accepted")
    notes = lab.cell(1).get_by_text("A snapshot").filter(visible=True)
    expect(notes).to_have_count(0)
    lab.command("docmanager:save")
    saved = (lab.root / "reload.ipynb").read_text()
    assert "72 x 72 is accepted" in saved and "4 calls, 2 hits" in saved

    lab.stop_kernels()
    expect(explorer).to_have_count(0)
    expect(notes).to_have_count(2)


def test_a_busy_kernel_is_named_and_the_panel_finds_models_without_the_magics(lab):
    wait = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.05)"
    lab.open("plain.ipynb", f"import jupyter_varshape as vs\nnet = vs.load('unet')\n{wait}")
    lab.page.evaluate("void jupyterapp.commands.execute('notebook:run-cell')")
    lab.page.evaluate("jupyterapp.shell.activateById('jupyter-varshape-panel')")
    panel = lab.page.locator(".vs-panel")
    expect(panel).to_contain_text("Waiting for the kernel")
    (lab.root / "go").touch()
    expect(panel.locator("h3")).to_have_text(["net"])


def test_names_and_numbers_stay_together_in_a_narrow_table(lab):
    explorer = explore(lab, "names", "%varshape explore names.pb", "%varshape table long.pb H=30 W=32")
    lab.page.set_viewport_size({"width": 700, "height": 1200})
    names = explorer.get_by_role("rowheader")
    blocks = explorer.locator(".vs-block").get_by_role("rowheader")
    expect(blocks).to_have_text(["a_backbone_with_a_long_name/conv2", "block1", "block2"])
    expect(names.filter(has_text=re.compile("^conv$"))).to_have_count(2)
    explorer.locator(".vs-scroller").evaluate("table => table.scrollTo(10000, 0)")
    expect(names.first).to_be_in_viewport(ratio=0.9)

    blamed = lab.run(2).locator("tr.vs-blamed")
    lab.cell(2).locator(".vs-verdict").evaluate("verdict => verdict.scrollIntoView()")
    expect(blamed).to_be_in_viewport()


def test_costs_sort_and_a_failing_size_names_no_largest(lab):
    explorer = explore(lab, "costs", "%varshape explore unet H=64 W=64")
    expect(explorer.locator(".vs-profile").first).to_contain_text("most in skip0")
    explorer.get_by_role("button", name="Memory", exact=True).click()
    expect(explorer.get_by_role("rowheader").first).to_have_text("skip0")
    expect(explorer.locator(".vs-peak")).to_contain_text(re.compile(r"Peak memory: [\d.]+ [kM]B, at \w+"))
    explorer.get_by_role("button", name="pool0").click()
    expect(explorer.locator(".vs-field")).to_contain_text("of pool0: 4 along H and W, at a stride of 2")
    seen, whole = (explorer.locator(f"rect.vs-{name}").get_attribute("width") for name in ("seen", "input"))
    assert float(seen) / float(whole) == pytest.approx(4 / 64)
    for axis, size in ("H", "60"), ("W", "96"):
        box(explorer, axis).fill(size)
        box(explorer, axis).press("Enter")
    expect(explorer.get_by_role("status")).to_contain_text("60 x 96 fails")
    expect(explorer.locator(".vs-breached")).to_contain_text("needs H//4 = 2*(H//8), W//4 = 2*(W//8)")
    expect(explorer.locator(".vs-profiles")).not_to_contain_text("most in")


def test_controls_suit_sound_and_volumes(lab):
    pair = "%%varshape stéréo\nleft: (N, A?, 1)\nright: (N, B?, 1)"
    explorer = explore(lab, "kinds", pair, "%varshape explore volume.pb D=8 H=8 W=8")
    slider, verdict = explorer.get_by_role("slider"), explorer.get_by_role("status")
    slider.fill("48000")
    expect(verdict).to_contain_text("A = 48000, B = 48000 is accepted")
    box(explorer, "A").fill("500000")
    box(explorer, "A").press("Enter")
    expect(verdict).to_contain_text("A = 500000")
    slider.press("ArrowLeft")
    expect(verdict).to_contain_text("A = 499999, B = 499999")

    volume = lab.run(2)
    expect(volume.locator(".vs-map")).to_contain_text("At D = 8")
    volume.get_by_role("slider", name="H").fill("200")
    expect(volume.locator(".vs-map")).to_have_count(0)  # it would be all green


def test_a_question_is_answered_with_a_click(lab):
    lab.open("question.ipynb", LOAD, "%%varshape doubtful\n(N, H?, W?, C)")
    lab.run(0)
    cell = lab.run(1)
    cell.get_by_role("button", name=re.compile("^adapt ")).first.click()
    expect(cell.locator(".cm-line").last).to_have_text(re.compile("^adapt "))
    cell.get_by_role("slider", name="H").fill("20")
    expect(cell.locator(".vs-explorer .vs-verdict")).to_contain_text("(1, 40, 40, 3)")


def test_pictures_need_no_magic_and_survive_saving(lab):
    lab.open("pictures.ipynb", "import jupyter_varshape as vs\nvs.load('unet').run('photos')")
    lab.run(0)
    lab.command("docmanager:save")
    lab.stop_kernels()
    lab.open("pictures.ipynb")
    expect(lab.cell(0).locator(".vs-tile img").first).to_have_js_property("naturalWidth", 140)
    expect(lab.cell(0).locator(".vs-verdict")).to_contain_text("b.png: 30 x 41 fails")


def test_the_watch_report_keeps_its_own_style(lab):
    watched = "%%varshape_watch\nimport tensorflow as tf\nf = tf.function(lambda x: x * 2)\nf(1.5), f(2.5)"
    lab.open("watched.ipynb", LOAD, watched)
    lab.run(0)
    report = lab.run(1).locator(".vs-watch")
    expect(report.locator("td").first).to_have_css("text-align", "left")
    expect(report.locator("pre")).to_have_css("padding-left", "10px")
    expect(report.locator("pre code")).to_have_css("background-color", "rgba(0, 0, 0, 0)")


def test_spec_cells_are_highlighted(lab):
    lab.open("colours.ipynb", DECLARE, "where = None")
    expect(lab.cell(0).locator(".vs-token-varying")).to_have_text(["H?", "W?"])
    expect(lab.cell(0).locator(".vs-token-keyword")).to_have_text(["%%varshape", "where"])
    expect(lab.cell(1).locator(".vs-spec")).to_have_count(0)


def test_explore_shapes_from_the_file_browser(lab):
    lab.open("start.ipynb", "")
    lab.command("filebrowser:go-to-path", path="my models/it's fixed")
    lab.page.locator(".jp-DirListing-item", has_text="saved_model.pb").click(button="right")
    lab.page.get_by_role("menuitem", name="Explore shapes").click()
    expect(lab.cell(1).locator(".vs-explorer")).to_contain_text("(1, 32, 32, 3)")
    expect(lab.cell(1).locator(".cm-content")).to_have_text(re.compile("^%%varshape"))
    assert not list((lab.root / "my models/it's fixed").glob("*.ipynb"))


def test_explore_shapes_from_the_palette(lab):
    lab.open("start.ipynb", "")
    lab.command("apputils:activate-command-palette")
    lab.page.locator(".lm-CommandPalette-input").fill("Explore shapes")
    lab.page.locator(".lm-CommandPalette-item", has_text="Explore shapes").click()
    lab.page.locator(".jp-Dialog input").fill("unet")
    lab.page.keyboard.press("Enter")
    expect(lab.cell(1).locator(".vs-summary")).to_contain_text("multiples of 8")
    expect(lab.cell(1).get_by_role("slider", name="H")).to_be_visible()


def test_a_path_that_is_no_model_leaves_no_notebook(lab):
    lab.open("start.ipynb", "")
    before = set(lab.root.rglob("Untitled*"))
    for path in "unte", "photos", "photos/a.png":
        lab.page.evaluate("void jupyterapp.commands.execute('jupyter-varshape:explore')")
        lab.page.locator(".jp-Dialog input").fill(path)
        lab.page.keyboard.press("Enter")
        expect(lab.page.locator(".jp-Dialog-body")).to_contain_text(path)
        lab.page.locator(".jp-Dialog-button").click()
    assert set(lab.root.rglob("Untitled*")) == before
