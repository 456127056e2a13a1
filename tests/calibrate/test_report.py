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
    rows = [row | {"answer": f"{row['answer']} {MARKUP}", "metadata": {MARKUP: MARKUP}} for row in rows]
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
        assert "perplexity" in page.inner_text("#comparison")
        assert "pretrained" in page.inner_text("#comparison")

        page.locator("#risk").scroll_into_view_if_needed()
        chart = page.locator("#risk").bounding_box()
        page.mouse.move(chart["x"] + chart["width"] / 2, chart["y"] + 50)
        page.mouse.down()
        page.mouse.move(chart["x"] + chart["width"] - 2, chart["y"] + 50)
        assert f"answers 100%, of which {1 - fitted.metrics['accuracy']:.0%} are wrong" in page.inner_text("#readout")

        assert MARKUP in page.inner_text("#mistakes")
        assert "passage 1: The " in page.inner_text("#mistakes")
        assert page.locator("img").count() == 0
        assert (page.title(), len(requests), errors) == ("Probe report", 1, [])


def test_evaluate_reports_even_on_answers_that_are_all_right(tiny_probe, tmp_path):
    evaluate([row | {"correct": True} for row in labelled_rows(4, seed=1)], tiny_probe, report=tmp_path / "report.html")
    assert "nothing to rank" in (tmp_path / "report.html").read_text(encoding="utf-8")


def refusing(row, **fields):
    return row | {"answer": "I don't know.", "correct": None, "references": []} | fields


def test_a_refusal_is_right_where_the_context_holds_no_answer(tiny_probe, tmp_path):
    rows = labelled_rows(10, seed=1)
    answers = [row | {"correct": index < 4} for index, row in enumerate(rows[:6])]
    rightly = [refusing(rows[6]), refusing(rows[7], context=[]), refusing(rows[8], references=None, correct=True)]
    needless = refusing(rows[9], references=["1998"], metadata={"ticket": "T-41"})
    metrics = evaluate([*answers, *rightly, needless], tiny_probe, report=tmp_path / "report.html")
    assert metrics["outcomes"] == {"right": 4, "wrong": 2, "rightly_refused": 3, "needlessly_refused": 1}
    assert (metrics["accuracy"], metrics["answer_accuracy"]) == pytest.approx((7 / 10, 4 / 6))
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "3 right refusals" in page
    assert "ticket: T-41" in page.partition('id="needless"')[2]


def test_an_app_that_rightly_declines_every_question_gets_full_credit(tiny_probe, tmp_path):
    metrics = evaluate(map(refusing, labelled_rows(3)), tiny_probe, report=tmp_path / "report.html")
    assert (metrics["accuracy"], metrics["prr"]) == (1, None)
    assert "100% right in all" in (tmp_path / "report.html").read_text(encoding="utf-8")
