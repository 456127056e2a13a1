"""Three rules hold for every shape of app, in both frameworks, however it is called."""

import pytest
from langchain_core.messages import AIMessage

from featuregap_rag import Policy
from tests.integrations.shapes import FORMS, SHAPES
from tests.support import PASSAGE, QUESTION, RIGHT, WRONG, read_lines

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
POLICY = Policy()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", SHAPES)
def test_a_wrong_answer_gets_past_no_route(name, form, literal, log):
    seen = SHAPES[name].ask(form, WRONG, scorer=literal, policy=POLICY, log=log)
    (row,) = read_lines(log)

    # Evidence is only what was retrieved.
    assert row["question"] == QUESTION
    assert [passage.splitlines()[-1] for passage in row["context"]] == [PASSAGE]

    # Text that reaches the user is scored, or marked as not scored.
    assert seen.text == POLICY.abstain_message
    assert seen.adapter.get_score(seen.result).uncertainty == 0.9
    for message in seen.result["messages"] if isinstance(seen.result, dict) else ():
        if (isinstance(message, AIMessage) and "follow_up" not in name) or message.text == WRONG:
            assert not seen.adapter.get_score(message).accepted

    # A rejected draft is in no history, source list or checkpoint.
    assert seen.adapter.get_sources(seen.result) == []
    assert "Viking" not in repr(seen.last if SHAPES[name].works_aloud else seen.kept)


@pytest.mark.parametrize("name", SHAPES)
def test_a_right_answer_passes_and_leads_to_its_source(name, literal):
    seen = SHAPES[name].ask("sync", RIGHT, scorer=literal, policy=POLICY)
    assert RIGHT in seen.text
    assert seen.adapter.get_score(seen.result).accepted
    (claim,) = seen.adapter.get_sources(seen.result)
    text = getattr(claim.source, "page_content", None) or claim.source.text
    assert text.endswith(PASSAGE)
    assert text[slice(*claim.span)] == claim.quote == PASSAGE


@pytest.mark.parametrize("name", SHAPES)
def test_a_flagged_answer_is_shown_with_the_notice_or_stays_valid(name, literal):
    policy = Policy(on_rejected="flag", stream="sentences")
    seen = SHAPES[name].ask("astream", WRONG, scorer=literal, policy=policy)
    assert seen.text.replace('": "', '":"') in (f"{WRONG}\n\n{policy.flag_notice}", f'{{"answer":"{WRONG}"}}')
    assert not seen.adapter.get_score(seen.result).accepted
    assert policy.flag_notice in repr(seen.kept)


@pytest.mark.parametrize("stream", ["buffer", "sentences"])
@pytest.mark.parametrize("name", ["prompt_and_model", "retriever_tool", "query_engine", "context_chat", "llama_agent"])
def test_a_trimmed_answer_keeps_only_its_accepted_claims(name, stream, literal):
    more = "The Curlew carries 140 passengers."
    policy = Policy(on_rejected="trim", stream=stream)
    seen = SHAPES[name].ask("astream", f"{RIGHT} {WRONG} {more}", scorer=literal, policy=policy)
    assert seen.text == seen.adapter.get_score(seen.result).answer == f"{RIGHT} {more}"
    assert [claim.text for claim in seen.adapter.get_sources(seen.result)] == [RIGHT, more]
    assert "Viking" not in repr(seen.kept)
