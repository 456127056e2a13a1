"""The examples, and the code in the README and the docs, run as written."""

import re
import runpy

import pytest
from langchain_core.language_models import FakeListChatModel

from featuregap_rag import Scorer
from featuregap_rag.backends.judge import Judge
from featuregap_rag.probe.choice import DEFAULT_MODEL
from tests.support import ROOT, SMALL_MODEL, assert_clearly, labelled_rows

EXAMPLES = sorted(path for path in (ROOT / "examples").glob("*.py") if path.stem != "ferry")
PAGES = [path for path in sorted((ROOT / "docs").glob("*.md")) if "```python" in path.read_text("utf-8")]


@pytest.fixture(autouse=True)
def scores(monkeypatch, default_scorer):
    """Every score that the code makes. The default model is loaded once, in a precision that all processors share."""
    made, score, load = [], Judge._score, Scorer.load

    def noting(*arguments):
        made.append(score(*arguments))
        return made[-1]

    def loading(model=DEFAULT_MODEL, probe=None, **options):
        return load(probe=probe, **options) if probe else default_scorer if model == DEFAULT_MODEL else load(model)

    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.delenv("EXAMPLE_MODEL", raising=False)
    monkeypatch.setattr(Judge, "_score", noting)
    monkeypatch.setattr(Scorer, "load", loading)
    monkeypatch.setattr(Scorer, "connect", lambda *_, **__: default_scorer)  # the client is tested against its server
    return made


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_accepts_its_right_answer_only(path, capsys, scores):
    runpy.run_path(str(path))
    first, second = (line for line in capsys.readouterr().out.splitlines() if line.startswith("accepted="))
    assert first.startswith("accepted=True")
    assert "1998" in first or "220" in first
    assert second.startswith("accepted=False")
    assert_clearly(scores[0], accepted=True)
    for score in scores[1:]:
        assert_clearly(score, accepted=False)


@pytest.mark.parametrize("version", [0, 1], ids=["right", "wrong"])
def test_the_readme_tells_a_hosted_models_right_answer_from_its_wrong_one(version, scores):
    import ferry

    replies = [ferry.HOSTED_REPLIES[version]]
    names = {"question": ferry.HOSTED_QUESTION, "retriever": ferry.langchain_store().as_retriever()}
    names |= {
        "model": FakeListChatModel(responses=replies),
        "index": ferry.llama_index(),
        "llm": ferry.scripted_llm(replies),
    }
    run_page(ROOT / "README.md", names)
    own, *hosted = scores
    assert_clearly(own, accepted=True)
    assert [score.answer for score in hosted] == replies * 2
    for score in hosted:
        assert_clearly(score, accepted=version == 0)


def run_page(page, names):
    for block in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        exec(compile(block, str(page), "exec"), names)


@pytest.mark.filterwarnings("ignore::featuregap_rag.FeatureGapWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)
def test_a_pages_code_runs(page, scorer, tmp_path, monkeypatch):
    """The names that a page leaves to the reader's app are given here."""
    import ferry
    from langchain_core.tools import create_retriever_tool

    from featuregap_rag.integrations.llama_index import FeatureGapLLM
    from tests.integrations.langchain_parts import PROMPT, Hosted, rag, search_first

    monkeypatch.chdir(tmp_path)
    store, index, llm = ferry.langchain_store(), ferry.llama_index(), FeatureGapLLM(scorer=scorer, max_new_tokens=12)
    retriever = store.as_retriever()
    names = {
        "scorer": scorer,
        "question": ferry.QUESTIONS[0],
        "passages": ferry.PASSAGES[3:5],
        "rows": labelled_rows(20),
    }
    names |= {"store": store, "retriever": retriever, "prompt": PROMPT, "model": Hosted(), "chain": rag(retriever)}
    names |= {"agent_model": search_first(str), "search_tool": create_retriever_tool(retriever, "search", "Searches.")}
    names |= {"index": index, "llm": llm, "engine": index.as_query_engine(llm=llm), "MODEL": SMALL_MODEL}
    run_page(page, names)


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text("utf-8")):
            linked = page.parent / target if target else page
            assert linked.exists(), f"{page.name}: {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
                assert anchor in anchors, f"{page.name}: {target}#{anchor}"
