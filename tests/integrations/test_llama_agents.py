"""What the table of shapes leaves out of LlamaIndex's agents."""

import pytest
from llama_index.core.agent.workflow import AgentStream, AgentWorkflow, FunctionAgent
from llama_index.core.memory import ChatMemoryBuffer
from llama_index.core.tools import QueryEngineTool
from llama_index.core.workflow import Context, StartEvent, StopEvent, Workflow, step

from featuregap_rag import FeatureGapError, Policy, Scorer
from featuregap_rag.integrations.llama_index import FeatureGapLLM, FeatureGapQueryEngine, get_score, get_sources, guard
from tests.integrations.literal import Literal
from tests.integrations.shapes import (
    SEARCH,
    drain,
    engine_tool,
    function_agent,
    notes_engine,
    react_agent,
    search_tool,
)
from tests.support import DISTRACTOR, PASSAGE, QUESTION, RIGHT, WRONG

ABSTENTION = Policy().abstain_message
MORE = "It carries 140 passengers."
NOTES = search_tool(lambda input: PASSAGE)


@pytest.mark.parametrize("keeps", ["context", "memory"])
@pytest.mark.parametrize("kind", ["function", "function over an engine", "react"])
async def test_a_follow_up_is_scored_on_the_earlier_turns_result(kind, keeps, literal, backend):
    answers = WRONG, MORE, WRONG
    tool = engine_tool(WRONG) if "engine" in kind else NOTES
    inner = react_agent("async", tool, *answers) if kind == "react" else function_agent("async", tool, SEARCH, *answers)
    app = guard(inner, scorer=literal)
    state = {"memory": ChatMemoryBuffer(token_limit=9999)} | ({"ctx": Context(app)} if keeps == "context" else {})
    assert [str(await app.run(QUESTION, **state)) for _ in answers] == [ABSTENTION, MORE, ABSTENTION]
    assert [request.context for request in backend.rereads] == [[PASSAGE]] * 3
    assert [turn["content"].rpartition("Answer: ")[2] for turn in backend.rereads[1].history] == [QUESTION, ABSTENTION]


async def test_sentences_flow_until_one_fails(literal):
    inner = function_agent("astream", NOTES, SEARCH, f"{RIGHT} {MORE} {WRONG} The end.")
    handler = guard(inner, scorer=literal, policy=Policy(stream="sentences")).run(QUESTION)
    deltas = [event.delta for event in await drain(handler.stream_events()) if isinstance(event, AgentStream)]
    assert list(filter(None, deltas)) == [RIGHT, f" {MORE}", f"\n\n{ABSTENTION}"]
    assert str(await handler) == "".join(deltas)


async def test_a_retry_is_written_from_other_passages(literal):
    inner = function_agent("async", search_tool(lambda input: DISTRACTOR), SEARCH, WRONG, RIGHT)
    memory = ChatMemoryBuffer(token_limit=9999)
    output = await guard(inner, scorer=literal, retrieve=lambda *_: [PASSAGE]).run(QUESTION, memory=memory)
    assert get_sources(output)[0].quote == PASSAGE
    assert [message.content for message in memory.get_all()] == [QUESTION, None, DISTRACTOR, RIGHT]


@pytest.mark.parametrize("in_workflow", [False, True])
@pytest.mark.parametrize(("year", "shown"), [(1998, RIGHT), (1432, ABSTENTION)])
async def test_a_structured_answer_is_scored_too(year, shown, in_workflow, literal):
    shape = {"structured_output_fn": lambda messages: {"year": f"in {year}", "ticket": 4711}}
    inner = function_agent("async", NOTES, SEARCH, RIGHT, **({} if in_workflow else shape))
    app = AgentWorkflow([inner], **shape) if in_workflow else inner
    output = await guard(app, scorer=literal, field="year").run(QUESTION)
    assert (str(output), get_score(output).accepted) == (shown, year == 1998)
    assert bool(output.structured_response) == (year == 1998)


async def test_a_structured_answer_that_is_made_past_the_guard_does_not_look_scored(literal):
    guarded = guard(function_agent("async", NOTES, SEARCH, RIGHT), scorer=literal)
    output = await AgentWorkflow([guarded], structured_output_fn=lambda messages: {"year": 1432}).run(QUESTION)
    assert not get_score(output).accepted


async def test_a_direct_tools_result_has_its_engines_score_or_is_marked(literal, backend):
    engine = FeatureGapQueryEngine(notes_engine(RIGHT), scorer=literal, policy=Policy())
    tool = QueryEngineTool.from_defaults(engine, name="search", description="Searches.", return_direct=True)
    assert get_score(await function_agent("async", tool, SEARCH).run(QUESTION)).accepted
    assert get_score(await guard(function_agent("async", tool, SEARCH), scorer=literal).run(QUESTION)).accepted
    assert len(backend.rereads) == 2
    plain = function_agent("async", search_tool(lambda input: PASSAGE, return_direct=True), SEARCH)
    output = await guard(plain, scorer=literal).run(QUESTION)
    assert (str(output), get_score(output).status) == (PASSAGE, "no_context")


@pytest.mark.parametrize("streaming", [False, True])
async def test_the_local_model_calls_tools_and_is_scored_as_it_writes(streaming):
    class Searching(Literal):
        def _reply(self, request):
            reply = super()._reply(request)
            if request.messages[-1].role == "tool":
                assert request.messages[-2].tool_calls[0]["function"] == {"name": SEARCH[0], "arguments": SEARCH[1]}
                return reply
            assert request.tools[0]["function"]["name"] == "search"
            blank = reply.score.model_copy(update={"answer": ""})
            return reply.model_copy(
                update={"score": blank, "tool_calls": [{"name": SEARCH[0], "arguments": SEARCH[1]}]}
            )

    backend = Searching()
    backend.writes = RIGHT
    scorer = Scorer(backend)
    inner = FunctionAgent(tools=[NOTES], llm=FeatureGapLLM(scorer=scorer), streaming=streaming)
    score = get_score(await guard(inner, scorer=scorer).run(QUESTION))
    assert (score.answer, score.accepted, score.mode) == (RIGHT, True, "same_pass")


async def test_what_cannot_be_guarded_is_refused_by_name(literal):
    class Own(Workflow):
        @step
        async def answer(self, event: StartEvent) -> StopEvent:
            return StopEvent(WRONG)

    with pytest.raises(FeatureGapError, match="step that answers"):
        guard(Own(), scorer=literal)
    app = guard(function_agent("async", NOTES, SEARCH, WRONG), scorer=literal)
    with pytest.raises(FeatureGapError, match="early_stopping_method"):
        await app.run(QUESTION, max_iterations=1, early_stopping_method="generate")
