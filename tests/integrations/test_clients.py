"""Real clients in front of the proxy, and the Responses API's stored conversations. All servers are on loopback."""

import asyncio
import json
from contextlib import ExitStack

import agents
import openai
import pytest
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from llama_index.core.agent.workflow import FunctionAgent, ReActAgent
from llama_index.core.memory import ChatMemoryBuffer
from llama_index.llms.openai_like import OpenAILike

from featuregap_rag import Policy, Scorer
from featuregap_rag.integrations.server import create_app
from tests.integrations.literal import Literal
from tests.integrations.provider import ARGUMENTS, Provider
from tests.support import PASSAGE, QUESTION, RIGHT, WRONG, serving

agents.set_tracing_disabled(True)

ABSTAIN = Policy().abstain_message
MORE = "The Curlew carries 140 passengers."
GUARD, SENTENCES = Policy(), Policy(stream="sentences")
FUNCTION = {"name": "search", "parameters": {"type": "object", "properties": {"query": {"type": "string"}}}}
FILES = [{"type": "file_search", "vector_store_ids": ["vs_1"]}]

every_guard = pytest.mark.parametrize(
    ("policy", "stream"), [(GUARD, False), (GUARD, True), (SENTENCES, True)], ids=["whole", "buffer", "sentences"]
)


@pytest.fixture(scope="module")
def servers():
    """`start(policy)` gives the address of a proxy, of which `name` makes another."""
    provider, urls = Provider(), {}
    with ExitStack() as stack:
        upstream = stack.enter_context(serving(provider.app))
        backend = Literal()
        backend.info = backend.info.model_copy(update={"needs_logprobs": False})

        def start(policy=GUARD, name="", **settings):
            if (policy, name) not in urls:
                app = create_app(Scorer(backend), upstream=upstream, policy=policy, **settings)
                urls[policy, name] = stack.enter_context(serving(app))
            return urls[policy, name]

        yield provider, start


@pytest.fixture
def provider(servers):
    servers[0].reset()
    return servers[0]


@pytest.fixture
def proxy(servers):
    return servers[1]


def search(query: str) -> str:
    """Searches the handbook."""
    return PASSAGE


def client_of(url):
    return openai.OpenAI(base_url=f"{url}/v1", api_key="sk-app", max_retries=0)


def azure_client_of(url):
    return openai.AzureOpenAI(azure_endpoint=url, api_key="sk-app", api_version="2025-04-01", max_retries=0)


def respond(client, stream, **fields):
    if not stream:
        return client.responses.create(model="m", **fields)
    with client.responses.stream(model="m", **fields) as events:
        seen = list(events)
        response = events.get_final_response()
    assert "".join(event.delta for event in seen if event.type == "response.output_text.delta") == response.output_text
    assert [event.sequence_number for event in seen] == list(range(len(seen)))
    assert ("Viking" in repr(seen)) == ("Viking" in response.output_text)
    return response


def openai_chat(url, stream, make=client_of):
    completions, messages = make(url).chat.completions, []

    def reply():
        asked = {"model": "m", "messages": messages, "tools": [{"type": "function", "function": FUNCTION}]}
        if not stream:
            return completions.create(**asked).choices[0].message
        with completions.stream(**asked) as events:
            return events.get_final_completion().choices[0].message

    while True:
        messages.append({"role": "user", "content": QUESTION})
        while (message := reply()).tool_calls:
            messages += [message, {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": PASSAGE}]
        messages.append(message)
        yield message.content


def openai_responses(url, stream, make=client_of):
    client, asked = make(url), {"tools": [{"type": "function", **FUNCTION}]}
    while True:
        response = respond(client, stream, input=QUESTION, **asked)
        if response.output[0].type == "function_call":
            assert response.output[0].arguments == ARGUMENTS
            result = {"type": "function_call_output", "call_id": response.output[0].call_id, "output": PASSAGE}
            response = respond(client, stream, input=[result], **asked | {"previous_response_id": response.id})
        asked["previous_response_id"] = response.id
        yield response.output_text


def agents_sdk(url, stream):
    async def run(items):
        async with openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="sk-app", max_retries=0) as client:
            model = agents.OpenAIResponsesModel("m", client)
            agent = agents.Agent(name="guide", model=model, tools=[agents.function_tool(search)])
            if not stream:
                return await agents.Runner.run(agent, items)
            result = agents.Runner.run_streamed(agent, items)
            async for _ in result.stream_events():
                pass
            return result

    items = []
    while True:
        result = asyncio.run(run([*items, {"role": "user", "content": QUESTION}]))
        items = result.to_input_list()
        yield result.final_output


def langchain_openai(url, stream, **settings):
    model = ChatOpenAI(model="m", base_url=f"{url}/v1", api_key="sk-app", max_retries=0, streaming=stream, **settings)
    agent = create_agent(model, [search], checkpointer=InMemorySaver())
    while True:
        yield agent.invoke({"messages": [("user", QUESTION)]}, {"thread_id": "1"})["messages"][-1].text


def openai_like(url, stream, is_chat=True):
    kinds = {"is_chat_model": is_chat, "is_function_calling_model": is_chat}
    llm = OpenAILike(model="m", api_base=f"{url}/v1", api_key="sk-app", max_retries=0, reuse_client=False, **kinds)
    agent = (FunctionAgent if is_chat else ReActAgent)(tools=[search], llm=llm, streaming=stream)
    memory = ChatMemoryBuffer(token_limit=9999)

    async def run():
        return str(await agent.run(QUESTION, memory=memory))

    while True:
        yield asyncio.run(run())


CLIENTS = {
    "openai chat": openai_chat,
    "openai responses": openai_responses,
    "azure chat": lambda *given: openai_chat(*given, azure_client_of),
    "azure responses": lambda *given: openai_responses(*given, azure_client_of),
    "agents sdk": agents_sdk,
    "langchain chat": langchain_openai,
    "langchain responses": lambda *given: langchain_openai(*given, reasoning={"effort": "low"}),
    "langchain stored responses": lambda *given: langchain_openai(*given, use_previous_response_id=True),
    "openai-like chat": openai_like,
    "openai-like completions": lambda *given: openai_like(*given, is_chat=False),
}


@every_guard
@pytest.mark.parametrize("name", CLIENTS)
def test_a_client_is_shown_a_right_answer_and_no_wrong_one(name, policy, stream, proxy, provider):
    provider.answers = [f"{RIGHT} {MORE}", WRONG, MORE]
    if "completions" in name:
        provider.answers = [f"Thought: I know.\nAnswer: {answer}" for answer in provider.answers]
        provider.answers.insert(0, f"Thought: I will look.\nAction: search\nAction Input: {ARGUMENTS}")
    answers = CLIENTS[name](proxy(policy), stream)
    assert [next(answers) for _ in range(3)] == [f"{RIGHT} {MORE}", ABSTAIN, MORE]
    assert "Viking" not in json.dumps(provider.prompts[-1])
    assert ABSTAIN in json.dumps(provider.prompts[-1]) or "completions" in name


@pytest.mark.parametrize("stream", [False, True])
def test_langchains_client_leads_to_the_score(stream, proxy, provider):
    provider.answers = [WRONG]
    settings = {"base_url": f"{proxy()}/v1", "api_key": "sk-app", "include_response_headers": True}
    message = ChatOpenAI(model="m", streaming=stream, **settings).invoke(f"Context: {PASSAGE}\n\nQuestion: {QUESTION}")
    name = message.response_metadata["headers"]["x-featuregap-id"]
    assert client_of(proxy()).get(f"/scores/{name}", cast_to=object)["featuregap"]["uncertainty"] == 0.9


def test_azures_path_query_and_key(proxy, provider):
    provider.answers = [RIGHT]
    next(openai_chat(proxy(name="keyed", token="sk-app", upstream_key="sk-up"), False, azure_client_of))
    request = provider.requests[0]
    assert (request.url.path, request.url.query) == ("/openai/deployments/m/chat/completions", "api-version=2025-04-01")
    assert (request.headers["api-key"], request.headers.get("authorization")) == ("sk-up", None)


@every_guard
def test_file_search_is_evidence_in_its_turn_and_the_next_and_commentary_no_answer(policy, stream, proxy, provider):
    provider.answers, provider.commentary = [f"{RIGHT} {MORE}", MORE, WRONG], "Reading 24 files."
    client, asked = client_of(proxy(policy)), {"input": QUESTION, "tools": FILES}
    first = respond(client, stream, **asked)
    assert first.output_text == f"Reading 24 files.{RIGHT} {MORE}"
    assert first.featuregap["sources"] == [{"passage": 0, "id": "file_1", "source": "fleet.pdf"}]
    for url, text in [(proxy(policy), MORE), (proxy(policy, "restarted"), ABSTAIN)]:
        response = respond(client_of(url), stream, previous_response_id=first.id, **asked)
        assert response.featuregap["status"] == "scored"
        assert response.output_text.endswith(text)


@every_guard
@pytest.mark.parametrize("deletes", [True, False])
def test_a_withheld_draft_does_not_come_back(deletes, policy, stream, proxy, provider):
    provider.answers, provider.deletes = [f"{RIGHT} {WRONG} {MORE}", RIGHT, RIGHT], deletes
    client, asked = client_of(proxy(policy)), {"input": QUESTION, "tools": FILES}
    withheld = respond(client, stream, **asked)
    assert withheld.output_text == (f"{RIGHT}\n\n{ABSTAIN}" if policy is SENTENCES else ABSTAIN)
    assert client.responses.retrieve(withheld.id).output_text == withheld.output_text
    assert (withheld.id in provider.responses) != deletes
    references = [{"type": "item_reference", "id": item.id} for item in withheld.output]
    respond(client, stream, previous_response_id=withheld.id, **asked)
    respond(client, stream, input=[*references, {"role": "user", "content": QUESTION}], tools=FILES)
    for prompt in map(json.dumps, provider.prompts[1:]):
        assert ABSTAIN in prompt
        assert "Viking" not in prompt
        assert "item_reference" not in prompt
    if deletes:
        with pytest.raises(openai.BadRequestError, match="not found"):
            respond(client_of(proxy(policy, "restarted")), stream, previous_response_id=withheld.id, **asked)


@every_guard
def test_a_stored_conversation_gets_only_what_was_shown(policy, stream, proxy, provider):
    provider.answers = [RIGHT, WRONG, MORE]
    client, asked = client_of(proxy(policy)), {"input": QUESTION, "tools": FILES, "conversation": "conv_1"}
    assert [respond(client, stream, **asked).output_text for _ in range(3)] == [RIGHT, ABSTAIN, MORE]
    stored = json.dumps(provider.conversations["conv_1"])
    assert (stored.count(QUESTION), ABSTAIN in stored, "Viking" in stored) == (3, True, False)
    assert RIGHT in json.dumps(provider.prompts[-1])


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("policy", "shown"),
    [
        (None, f"{RIGHT} {WRONG}"),
        (Policy(on_rejected="flag", flag_notice="Check."), f"{RIGHT} {WRONG}\n\nCheck."),
        (Policy(on_rejected="trim", stream="sentences"), RIGHT),
    ],
    ids=["observe", "flag", "trim"],
)
def test_the_other_policies(policy, shown, stream, proxy, provider):
    provider.answers = [f"{RIGHT} {WRONG}"] * 2
    client, documents = client_of(proxy(policy)), {"extra_body": {"documents": [PASSAGE]}}
    response = respond(client, stream, input=QUESTION, **documents)
    assert (response.output_text, response.featuregap["accepted"]) == (shown, shown == RIGHT)
    assert PASSAGE in json.dumps(provider.prompts[0])
    reply = client.completions.create(model="m", prompt=QUESTION, stream=stream, **documents)
    assert "".join(chunk.choices[0].text for chunk in (reply if stream else [reply])) == shown


def test_a_failed_response_keeps_its_error_and_a_broken_stream_raises(proxy, provider):
    provider.answers, provider.status = [RIGHT, RIGHT], "failed"
    client, asked, events = client_of(proxy()), {"model": "m", "input": QUESTION, "tools": FILES}, []
    response = client.responses.create(**asked)
    assert (response.error.message, response.featuregap["status"]) == ("Overloaded.", "error")
    provider.status, provider.dies = "completed", True
    with pytest.raises(openai.APIError, match="broke off"):
        events.extend(client.responses.create(**asked, stream=True))
    assert (events[-1].type, events[-1].response.featuregap["status"]) == ("response.failed", "error")
    assert "1998." not in repr([events, response])


def test_a_withheld_structured_response_is_a_refusal_and_a_background_one_is_refused(proxy, provider):
    provider.answers, client = [json.dumps({"answer": WRONG})], client_of(proxy())
    response = client.responses.create(model="m", input=QUESTION, tools=FILES, text={"format": {"type": "json_object"}})
    assert response.output[-1].content[0].refusal == ABSTAIN
    with pytest.raises(openai.BadRequestError, match="could not be scored"):
        client.responses.create(model="m", input=QUESTION, background=True)
