"""The examples, and the code in the README and the docs, run as written but for the model's size."""

import re
import runpy

import pytest

from featuregap_rag import Scorer
from featuregap_rag.probe import choice
from tests.support import ROOT, SMALL_MODEL, labelled_rows

EXAMPLES = sorted(path for path in (ROOT / "examples").glob("*.py") if path.stem != "ferry")
PAGES = [
    path
    for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    if "```python" in path.read_text("utf-8")
]


@pytest.fixture(autouse=True)
def _small_model(monkeypatch, scorer):
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.setenv("EXAMPLE_MODEL", SMALL_MODEL)
    monkeypatch.setattr(choice, "DEFAULT_MODEL", SMALL_MODEL)
    monkeypatch.setattr(Scorer, "connect", lambda *_, **__: scorer)  # the real client is tested against its server


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_accepts_the_answerable_question_only(path, capsys):
    runpy.run_path(str(path))
    first, second = (line for line in capsys.readouterr().out.splitlines() if line.startswith("accepted="))
    assert first.startswith("accepted=True") and "1998" in first and second.startswith("accepted=False")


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
    for block in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        exec(compile(block, str(page), "exec"), names)


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text("utf-8")):
            linked = page.parent / target if target else page
            assert linked.exists(), f"{page.name}: {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
                assert anchor in anchors, f"{page.name}: {target}#{anchor}"
