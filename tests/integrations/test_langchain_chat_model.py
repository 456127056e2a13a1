import functools
import operator

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_tests.integration_tests import ChatModelIntegrationTests
from langchain_tests.unit_tests import ChatModelUnitTests

from featuregap_rag import FeatureGapError, Scorer
from featuregap_rag.calibrate import calibrate
from featuregap_rag.engine.writing.generation import Generation
from featuregap_rag.integrations.langchain import ChatFeatureGap, get_score
from tests.support import PASSAGE, QUESTION, labelled_rows, tiny_model, tiny_tokenizer

INPUTS = {"question": QUESTION, "context": PASSAGE}


class _Standard:
    chat_model_class = ChatFeatureGap
    has_tool_calling = has_structured_output = has_tool_choice = supports_model_override = False

    @pytest.fixture(autouse=True)
    def _use(self, scorer):
        type(self).scorer = scorer


class TestStandardUnit(_Standard, ChatModelUnitTests):
    @property
    def chat_model_params(self):
        return {"scorer": self.scorer}


class TestStandardIntegration(_Standard, ChatModelIntegrationTests):
    @property
    def chat_model_params(self):
        return {"scorer": self.scorer, "max_tokens": 6}


def test_a_stream_has_real_tokens_and_one_score(scorer):
    model = ChatFeatureGap(scorer=scorer)
    chunks = list((model.prompt | model).stream(INPUTS))
    merged = functools.reduce(operator.add, chunks)
    assert len(chunks) > 4
    assert sum("featuregap" in chunk.response_metadata for chunk in chunks) == 1
    assert get_score(merged) == get_score(chunks) == scorer.answer(QUESTION, PASSAGE)
    assert merged.text == get_score(merged).answer


def test_a_sampled_answer_has_the_score_of_its_reread(scorer):
    model = ChatFeatureGap(scorer=scorer, temperature=0.7, top_k=3, seed=0, max_tokens=8)
    score = get_score((model.prompt | model).invoke(INPUTS))
    reread = scorer.score(QUESTION, PASSAGE, score.answer, writer="self")
    assert score.uncertainty == pytest.approx(reread.uncertainty, abs=1e-3)


@pytest.mark.filterwarnings("ignore::featuregap_rag.FeatureGapWarning")
def test_a_cache_keeps_the_score_and_tells_settings_and_probes_apart(tiny_scorer, tiny_folder):
    cache = InMemoryCache()

    def ask(scorer, length):
        model = ChatFeatureGap(scorer=scorer, max_tokens=length, cache=cache)
        return get_score((model.prompt | model).invoke(INPUTS))

    assert ask(tiny_scorer, 4) == ask(tiny_scorer, 4) != ask(tiny_scorer, 8)
    own = calibrate(labelled_rows(24), tiny_folder, writer="self", dtype="float32").probe
    assert ask(Scorer.load(probe=own), 4).calibrated
    assert len(cache._cache) == 3


def test_another_prompt_is_answered_but_not_passed_off_as_scored(tiny_scorer, takes_any_prompt):
    takes_any_prompt(tiny_scorer, False)
    model = ChatFeatureGap(scorer=tiny_scorer, max_tokens=4)
    score = get_score(model.invoke("Hello"))
    assert score.status == "no_context"
    assert not score.accepted
    assert "--prompt" in score.detail
    with pytest.raises(FeatureGapError, match="output parser"):
        get_score((model | StrOutputParser()).invoke("Hello"))


def search(query: str) -> str:
    """Searches the timetable."""
    return query


def test_tools_reach_a_template_that_has_a_place_for_them(scorer, monkeypatch):
    with pytest.raises(NotImplementedError, match="no place for tools"):
        ChatFeatureGap(scorer=scorer).bind_tools([search])
    weights, tokenizer, prompts = tiny_model(), tiny_tokenizer(), []
    weights.get_input_embeddings().register_forward_pre_hook(lambda _, ids: prompts.append(tokenizer.decode(ids[0][0])))
    model = ChatFeatureGap(scorer=Scorer.load(weights, tokenizer=tokenizer), temperature=1).bind_tools([search])
    call = '<tool_call>{"name": "search", "arguments": {"query": "Curlew"}}</tool_call><|end|>'
    script = iter(tokenizer(call, add_special_tokens=False)["input_ids"] * 2)
    monkeypatch.setattr(Generation, "choose", lambda *_: next(script))  # random weights call no tool by themselves
    earlier = [
        AIMessage("", tool_calls=[{"name": "search", "args": {}, "id": "1"}]),
        ToolMessage("None.", tool_call_id="1"),
    ]
    messages = [HumanMessage(QUESTION), *earlier]
    for message in (model.invoke(messages), functools.reduce(operator.add, model.stream(messages))):
        assert [(each["name"], each["args"]) for each in message.tool_calls] == [("search", {"query": "Curlew"})]
        assert not message.text
    assert "Searches the timetable" in prompts[0]
    assert "tool\nNone." in prompts[0]
