"""The report and the MLflow UI, as Chromium shows them."""

import shutil
import socket
import subprocess
import time
import urllib.request
from contextlib import suppress
from urllib.parse import urlencode

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.helpers import command_line
from tests.tuning.conftest import HOSTILE

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=[only_loopback])
        expect.set_options(timeout=30_000)
        yield browser.new_page(viewport={"width": 1500, "height": 900})
        browser.close()


@pytest.fixture
def mlflow_ui(ablated, monkeypatch):
    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address = f"http://127.0.0.1:{port}"
    with subprocess.Popen(command_line("mlflow", "ui", "--port", port, "--workers", 1), cwd=ablated.path) as server:
        try:
            for _ in range(240):
                with suppress(OSError), urllib.request.urlopen(f"{address}/health"):
                    break
                time.sleep(0.5)
            yield address
        finally:
            for process in [*psutil.Process(server.pid).children(recursive=True), server]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()


def test_the_report_is_whole_loads_nothing_and_shows_names_as_text(page, ablated):
    requests, complaints, address = [], [], (ablated.folder / "report.html").as_uri()
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(address)
    assert ([it for it in requests if not it.startswith("data:")], complaints) == ([address], [])
    drawn = dict(page.eval_on_selector_all("img", "images => images.map(it => [it.alt, it.naturalWidth])"))
    assert all(drawn.values())
    for plot in "against time", "against cost", "importance", "against train.lr", "Forest plot", "Sensitivity":
        assert any(plot in caption for caption in drawn), plot
    for text in "Majority class", "On the final seeds", "Emotion shifts", "Confusion matrix", "Compute used":
        expect(page.get_by_text(text).first).to_be_visible()
    row = page.get_by_role("row").filter(has=page.get_by_role("rowheader", name=HOSTILE, exact=True))
    expect(row).to_contain_text(f"{ablated.answer['variants'][2]['delta']:+.2f} [")


def test_mlflow_compares_seeds_and_groups_by_variant(page, mlflow_ui, ablated):
    def show(runs):
        query = urlencode({"workflowType": "machine_learning", "searchFilter": runs, "orderByKey": "metrics.`test_f1`"})
        page.goto("about:blank")
        page.goto(f"{mlflow_ui}/#/experiments/{experiment}/runs?{query}")

    experiment = ablated.mlflow_runs()[1][0].info.experiment_id
    page.route("**/assistant/**", lambda route: route.abort())  # the server would look for language models
    show('tags.variant = "no_ece"')
    expect(page.get_by_text("3 matching runs")).to_be_visible()
    page.locator(".ag-header-select-all input:visible").first.click()
    page.get_by_role("button", name="Compare").click()
    expect(page.get_by_text("Comparing 3 Runs")).to_be_visible()
    expect(page.get_by_text(ablated.answer["variants"][1]["runs"][0]).first).to_be_attached()

    show('tags.stage = "ablation" and tags.level = "run"')
    expect(page.get_by_text("15 matching runs")).to_be_visible()
    page.get_by_role("button", name="Group by").click()
    page.get_by_role("menuitemcheckbox", name="variant").first.click()
    expect(page.get_by_text("Group: no_ece").first).to_be_visible()
