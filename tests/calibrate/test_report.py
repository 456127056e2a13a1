import shutil

import pytest
from playwright.sync_api import sync_playwright

from featuregap_rag.calibrate import calibrate, evaluate
from tests.support import labelled_rows

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
MARKUP = "</dd></script><img src=x onerror='document.title=1'>{{ 7*7 }}"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")
def test_the_report_in_a_browser(tiny_folder, tmp_path):
    rows = [row | {"question": row["question"] + MARKUP, "id": MARKUP} for row in labelled_rows(48, noise=0.15)]
    fitted = calibrate(rows, tiny_folder, tmp_path / "probe", report=tmp_path / "report.html")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET).new_page()
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto((tmp_path / "report.html").as_uri())
        assert page.inner_text("h1") == fitted.summary.splitlines()[0]
        assert f"answers {fitted.metrics['coverage']:.0%}" in page.inner_text("#readout")
        assert page.locator("#risk, #reliability, #layers, #labels, #shares").count() == 5
        assert "perplexity" in page.inner_text("#comparison") and "pretrained" in page.inner_text("#comparison")

        page.locator("#risk").scroll_into_view_if_needed()
        chart = page.locator("#risk").bounding_box()
        page.mouse.move(chart["x"] + chart["width"] / 2, chart["y"] + 50)
        page.mouse.down()
        page.mouse.move(chart["x"] + chart["width"] - 2, chart["y"] + 50)
        assert f"answers 100%, of which {1 - fitted.metrics['accuracy']:.0%} are wrong" in page.inner_text("#readout")

        assert MARKUP in page.inner_text("#mistakes") and page.locator("img").count() == 0
        assert (page.title(), len(requests), errors) == ("Probe report", 1, [])


def test_evaluate_reports_even_on_answers_that_are_all_right(tiny_probe, tmp_path):
    evaluate([row | {"correct": True} for row in labelled_rows(4)], tiny_probe, report=tmp_path / "report.html")
    assert "nothing to rank" in (tmp_path / "report.html").read_text(encoding="utf-8")
