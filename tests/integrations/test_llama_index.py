import asyncio
import json

import pytest
from llama_index.core import MockEmbedding, SummaryIndex, VectorStoreIndex, get_response_synthesizer
from llama_index.core.chat_engine import CondensePlusContextChatEngine, CondenseQuestionChatEngine, ContextChatEngine
from llama_index.core.evaluation import BatchEvalRunner
from llama_index.core.llms import ChatMessage
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.schema import QueryBundle, TextNode

from featuregap_rag import FeatureGapError, Policy
from featuregap_rag.integrations.llama_index import (
    FeatureGapChatEngine,
    FeatureGapEvaluator,
    FeatureGapLLM,
    FeatureGapPostprocessor,
    FeatureGapQueryEngine,
    get_score,
)
from tests.integrations.llama_parts import Fixed, Hosted, engine
from tests.support import DISTRACTOR, PASSAGE, QUESTION, RIGHT, WRONG, counting_passes, prompt_passes

ABSTENTION = Policy().abstain_message
MODES = ["compact", "refine", "tree_summarize", "simple_summarize", "accumulate", "compact_accumulate", "generation"]


def better(_question, _attempt):
    return [PASSAGE]


def ask(app, is_async):
    """The response, and the text that a user would see."""

    async def ask_async():
        response = await app.aquery(QUESTION)
        if hasattr(response, "async_response_gen"):
            return response, "".join([piece async for piece in response.async_response_gen()])
        return response, str(response)

    if is_async:
        return asyncio.run(ask_async())
    response = app.query(QUESTION)
    return response, "".join(response.response_gen) if hasattr(response, "response_gen") else str(response)


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("mode", "streaming"), [(mode, on) for mode in MODES for on in (False, True) if not (on and "accumulate" in mode)]
)
@pytest.mark.parametrize("policy", [None, Policy(threshold=1)], ids=["annotate", "guard"])
def test_the_final_answer_is_scored_against_the_sources(tiny_scorer, mode, streaming, is_async, policy):
    inner = engine(PASSAGE, DISTRACTOR, response_mode=mode, streaming=streaming)
    response, text = ask(FeatureGapQueryEngine(inner, scorer=tiny_scorer, policy=policy), is_async)
    assert text == ask(inner, is_async)[1]
    passages = [] if mode == "generation" and not response.source_nodes else [PASSAGE, DISTRACTOR]
    assert get_score(response).uncertainty == tiny_scorer.score(QUESTION, passages, text).uncertainty
    assert json.loads(json.dumps(response.metadata["featuregap"]))["answer"] == text


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize(("retrieve", "shown"), [(None, ABSTENTION), (better, RIGHT)], ids=["abstain", "retry"])
def test_a_policy_abstains_or_retrieves_again(literal, is_async, streaming, retrieve, shown):
    app = FeatureGapQueryEngine(
        engine(DISTRACTOR, streaming=streaming), scorer=literal, policy=Policy(), retrieve=retrieve
    )
    response, text = ask(app, is_async)
    assert text == shown
    assert "Viking" not in repr(vars(response))
    assert get_score(response).accepted == bool(retrieve)
    assert response.source_nodes[0].text == (PASSAGE if retrieve else DISTRACTOR)


def test_an_unread_stream_has_no_score_and_a_read_one_keeps_its_text(tiny_scorer):
    response = FeatureGapQueryEngine(engine(PASSAGE, streaming=True), scorer=tiny_scorer).query(QUESTION)
    with pytest.raises(FeatureGapError, match="not yet read"):
        get_score(response)
    assert "".join(response.response_gen) == str(response) == get_score(response.get_response()).answer == RIGHT


def test_no_nodes_a_swallowed_error_and_a_fault_never_look_safe(tiny_scorer, broken_scorer):
    swallowed = engine(PASSAGE, llm=Hosted(reply=int))
    apps = [(engine(), tiny_scorer), (swallowed, tiny_scorer), (engine(PASSAGE), broken_scorer)]
    responses = [FeatureGapQueryEngine(inner, scorer=scorer).query(QUESTION) for inner, scorer in apps]
    assert [get_score(each).status for each in responses] == ["no_context", "empty_answer", "error"]
    assert str(responses[2]) == RIGHT


def test_the_wrapper_forwards_and_can_leave_the_metadata_alone(tiny_scorer):
    inner, query = engine(PASSAGE), QueryBundle(QUESTION)
    app = FeatureGapQueryEngine(inner, scorer=tiny_scorer, add_metadata=False)
    response = app.synthesize(query, app.retrieve(query))
    assert get_score(response).status == "scored"
    assert "featuregap" not in response.metadata
    assert app.get_prompts().keys() == inner.get_prompts().keys()


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("streaming", [False, True])
def test_draft_answer_and_score_take_one_generation_and_change_no_stored_node(scorer, streaming, is_async):
    index = VectorStoreIndex([TextNode(text=PASSAGE, metadata={"page": 7})], embed_model=MockEmbedding(4))
    stored, llm = repr(index.docstore.docs), FeatureGapLLM(scorer=scorer)
    options = {"text_qa_template": llm.prompt, "node_postprocessors": [FeatureGapPostprocessor(scorer=scorer)]}
    app = FeatureGapQueryEngine(index.as_query_engine(llm=llm, streaming=streaming, **options), scorer=scorer)
    with counting_passes(scorer) as passes:
        response, text = ask(app, is_async)
    draft, final = get_score(response.source_nodes), get_score(response)
    assert prompt_passes(passes) == 1
    assert repr(index.docstore.docs) == stored
    assert draft.draft
    assert not final.draft
    assert draft.uncertainty == final.uncertainty
    assert final.mode == "same_pass"
    assert final == scorer.answer(QUESTION, f"page: 7\n\n{PASSAGE}")
    assert text == final.answer
    assert "featuregap" not in response.source_nodes[0].get_content("llm") + response.source_nodes[0].get_content(
        "embed"
    )


def test_the_postprocessor_annotates_withholds_or_retrieves_again(literal, backend):
    backend.writes = RIGHT

    def query(**options):
        return engine(DISTRACTOR, node_postprocessors=[FeatureGapPostprocessor(scorer=literal, **options)]).query(
            QUESTION
        )

    annotated, withheld, retried = query(), query(policy=Policy()), query(policy=Policy(), retrieve=better)
    assert str(annotated) == WRONG
    assert get_score(annotated).draft
    assert not get_score(annotated).accepted
    assert not withheld.source_nodes
    assert not get_score(withheld).accepted
    assert str(retried) == RIGHT
    assert get_score(retried).accepted


def test_the_llm_in_every_form_uses_the_chat_template(tiny_scorer):
    llm = FeatureGapLLM(scorer=tiny_scorer, max_new_tokens=6)
    messages = llm.prompt.format_messages(context_str=f"{PASSAGE} {{query_str}} <|end|>", query_str=QUESTION)
    expected = tiny_scorer.answer(QUESTION, f"{PASSAGE} {{query_str}} <|end|>", max_new_tokens=6)
    text = messages[0].content

    async def async_forms():
        streams = [await llm.astream_chat(messages), await llm.astream_complete(text)]
        return [
            await llm.achat(messages),
            await llm.acomplete(text),
            *[[x async for x in each][-1] for each in streams],
        ]

    replies = [llm.chat(messages), llm.complete(text), [*llm.stream_chat(messages)][-1], *asyncio.run(async_forms())]
    assert all(get_score(reply) == expected for reply in replies)
    assert "".join(each.delta for each in llm.stream_complete(text)) == expected.answer
    assert llm.metadata.context_window == 1024


def test_the_llm_under_a_prompt_that_its_probe_cannot_take_is_reread_and_says_why(scorer, takes_any_prompt):
    takes_any_prompt(scorer, False)
    llm = FeatureGapLLM(scorer=scorer, max_new_tokens=12)
    synthesizer = get_response_synthesizer(llm=llm)
    score = get_score(
        FeatureGapQueryEngine(RetrieverQueryEngine(Fixed(PASSAGE), synthesizer), scorer=scorer).query(QUESTION)
    )
    assert (score.status, score.mode) == ("scored", "reread")
    assert "--prompt" in score.detail


def test_the_evaluator_alone_and_in_a_batch(literal):
    evaluator = FeatureGapEvaluator(literal)
    responses = [engine(*texts).query(QUESTION) for texts in ([PASSAGE], [DISTRACTOR], [])]
    results = BatchEvalRunner({"gap": evaluator}, workers=3).evaluate_responses([QUESTION] * 3, responses)["gap"]
    assert [(each.passing, each.invalid_result) for each in results] == [(True, False), (False, False), (False, True)]
    alone = evaluator.evaluate(QUESTION, RIGHT, [PASSAGE])
    assert alone.score == 1 - get_score(alone).uncertainty == pytest.approx(results[0].score, abs=1e-3)


CHAT_ENGINES = {
    "context": lambda: ContextChatEngine.from_defaults(Fixed(DISTRACTOR), llm=Hosted()),
    "condense_plus_context": lambda: CondensePlusContextChatEngine.from_defaults(Fixed(DISTRACTOR), llm=Hosted()),
    "condense_question": lambda: CondenseQuestionChatEngine.from_defaults(engine(DISTRACTOR), llm=Hosted()),
}


@pytest.mark.parametrize("form", ["chat", "stream_chat", "achat", "astream_chat"])
@pytest.mark.parametrize(
    ("kind", "retrieve"),
    [(kind, None) for kind in CHAT_ENGINES] + [("context", better), ("condense_plus_context", better)],
)
def test_a_chat_engines_memory_holds_only_what_was_shown(literal, kind, retrieve, form):
    inner = CHAT_ENGINES[kind]()
    app = FeatureGapChatEngine(inner, scorer=literal, retrieve=retrieve)
    history = [ChatMessage(role="user", content="Hello"), ChatMessage(role="assistant", content="Hi")]

    async def chat_async():
        response = await getattr(app, form)(QUESTION, history)
        return response, "".join([x async for x in response.async_response_gen()]) if "stream" in form else str(
            response
        )

    if form.startswith("a"):
        response, text = asyncio.run(chat_async())
    else:
        response = getattr(app, form)(QUESTION, history)
        text = "".join(response.response_gen) if "stream" in form else str(response)
    assert text == (RIGHT if retrieve else ABSTENTION)
    assert get_score(response).accepted == bool(retrieve)
    assert [each.content for each in inner.chat_history] == ["Hello", "Hi", QUESTION, text]
    assert "Viking" not in repr(vars(response))


def test_an_index_in_the_engines_place_is_named(tiny_scorer):
    with pytest.raises(FeatureGapError, match="as_query_engine"):
        FeatureGapQueryEngine(SummaryIndex([]), scorer=tiny_scorer)
