"""The examples, and the code in the README and the docs, run as written and give what they say."""

import re
import runpy
from importlib import import_module
from types import SimpleNamespace

import pytest
from langchain_core.language_models import FakeListChatModel

from featuregap_rag import Policy, Scorer, telemetry
from featuregap_rag.backends.responder import Responder
from featuregap_rag.probe.choice import DEFAULT_MODEL
from tests.support import ROOT, SMALL_MODEL, assert_clearly, labelled_rows

pytest.register_assert_rewrite("tests.page_checks")
page_checks = import_module("tests.page_checks")

EXAMPLES = sorted(path for path in (ROOT / "examples").glob("*.py") if path.stem != "ferry")
PAGES = [path for path in sorted((ROOT / "docs").glob("*.md")) if "```python" in path.read_text("utf-8")]


@pytest.fixture(autouse=True)
def scores(monkeypatch, default_scorer):
    """Every score that the code makes. The default model is loaded once, in a precision that all processors share."""
    made, score, load = [], Responder._score, Scorer.load

    def noting(*arguments, **options):
        made.append(score(*arguments, **options))
        return made[-1]

    def loading(model=DEFAULT_MODEL, probe=None, **options):
        return load(probe=probe, **options) if probe else default_scorer if model == DEFAULT_MODEL else load(model)

    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.delenv("EXAMPLE_MODEL", raising=False)
    monkeypatch.setattr(Responder, "_score", noting)
    monkeypatch.setattr(Scorer, "load", loading)
    monkeypatch.setattr(Scorer, "connect", lambda *_, **__: default_scorer)  # the client is tested against its server
    return made


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_accepts_its_right_answer_only(path, capsys, scores):
    policy = runpy.run_path(str(path)).get("POLICY", Policy())
    first, second = (line for line in capsys.readouterr().out.splitlines() if line.startswith("accepted="))
    assert first.startswith("accepted=True")
    assert "1998" in first or "220" in first
    assert second.startswith("accepted=False")
    assert_clearly(scores[0], accepted=True)
    for retries, score in enumerate(scores[1:]):
        assert_clearly(policy.held(score, retries), accepted=False)


@pytest.mark.parametrize("version", [0, 1], ids=["right", "wrong"])
def test_the_readme_tells_a_hosted_models_right_answer_from_its_wrong_one(version, scores, ferry, capsys):
    replies = [ferry.HOSTED_REPLIES[version]]
    names = {"question": ferry.HOSTED_QUESTION, "retriever": ferry.store.as_retriever()}
    names |= {
        "model": FakeListChatModel(responses=replies),
        "index": ferry.index,
        "llm": ferry.scripted_llm(replies),
    }
    run_page(ROOT / "README.md", names)
    first, *hosted = scores
    assert_clearly(first, accepted=False)
    assert capsys.readouterr().out.startswith("0.6 False ['refunded']")
    assert [score.answer for score in hosted] == replies * 2
    for score in hosted:
        assert_clearly(score, accepted=version == 0)


def run_page(page, names):
    for block in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        exec(compile(block, str(page), "exec"), names)


@pytest.fixture(scope="module")
def ferry():
    """With its stores built once, since each loads an embedding model."""
    parts = SimpleNamespace(**runpy.run_path(str(ROOT / "examples/ferry.py")))
    parts.store, parts.index = parts.langchain_store(), parts.llama_index()
    return parts


@pytest.mark.filterwarnings("ignore::featuregap_rag.FeatureGapWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)
def test_a_pages_code_gives_what_the_page_says(page, scorer, ferry, tmp_path, monkeypatch, capsys):
    """The names that a page leaves to the reader's app are given here. Its hosted models invent a year."""
    from langchain_core.tools import create_retriever_tool

    from featuregap_rag.integrations.llama_index import FeatureGapLLM
    from tests.integrations.langchain_parts import PROMPT, Hosted, rag, search_first

    monkeypatch.chdir(tmp_path)
    made = []  # unscored ones too
    monkeypatch.setattr(telemetry, "record", lambda score, *_: made.append(score))
    retriever, model = ferry.store.as_retriever(), Hosted(reply=lambda _: page_checks.INVENTED)
    llm, tool = FeatureGapLLM(scorer=scorer, max_new_tokens=12), create_retriever_tool(retriever, "search", "Searches.")
    names = {"scorer": scorer, "question": ferry.QUESTIONS[0], "passages": ferry.PASSAGES[3:5], "MODEL": SMALL_MODEL}
    names |= {"store": ferry.store, "retriever": retriever, "prompt": PROMPT, "chain": rag(retriever, model)}
    names |= {"model": model, "agent_model": search_first(model.reply), "search_tool": tool, "rows": labelled_rows(20)}
    names |= {"index": ferry.index, "llm": llm, "engine": ferry.index.as_query_engine(llm=llm)}
    run_page(page, names)
    assert [score for score in made if score.status in ("error", "too_long")] == []
    check = getattr(page_checks, f"check_{page.stem.replace('-', '_')}")
    check(SimpleNamespace(**names), made, capsys.readouterr().out)
