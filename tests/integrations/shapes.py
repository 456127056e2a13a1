"""Ordinary apps of both frameworks. Each is built around `say`, its model's answer, and is asked in four forms."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import add, itemgetter

from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware, TodoListMiddleware, dynamic_prompt, wrap_model_call
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_core.chat_history import InMemoryChatMessageHistory
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.output_parsers import JsonOutputParser, PydanticOutputParser, StrOutputParser
from langchain_core.runnables import RunnableLambda, RunnablePassthrough
from langchain_core.runnables.history import RunnableWithMessageHistory
from langchain_core.tools import create_retriever_tool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from llama_index.core import get_response_synthesizer, schema
from llama_index.core.agent.workflow import AgentStream, AgentWorkflow, FunctionAgent, ReActAgent
from llama_index.core.chat_engine import CondensePlusContextChatEngine, CondenseQuestionChatEngine, ContextChatEngine
from llama_index.core.query_engine import MultiStepQueryEngine, RetrieverQueryEngine, SubQuestionQueryEngine
from llama_index.core.question_gen import LLMQuestionGenerator
from llama_index.core.retrievers import RecursiveRetriever
from llama_index.core.tools import FunctionTool, QueryEngineTool, RetrieverTool
from llama_index.core.workflow import Context
from pydantic import BaseModel

from featuregap_rag.integrations import langchain, llama_index
from tests.integrations import llama_parts
from tests.integrations.langchain_parts import PROMPT, Hosted, Search, joined, rag
from tests.support import PASSAGE, QUESTION

FORMS = ["sync", "async", "stream", "astream"]
NOTES = Search(find=lambda _: [PASSAGE])
THREAD = {"configurable": {"thread_id": "7", "session_id": "7"}}
SHAPES = {}


@dataclass
class Seen:
    text: str  # what the user was shown
    result: object  # for `get_score` and `get_sources`
    kept: object  # all that the app can reach afterwards
    adapter: object
    last: object = None  # of that, an agent's final message


@dataclass(frozen=True)
class Shape:
    ask: Callable
    works_aloud: bool  # its model says the answer in a tool call or a tool's result before it drafts one


def shape(ask, works_aloud=False):
    def register(build):
        SHAPES[build.__name__] = Shape(lambda form, say, **options: ask(build(say, form, **options), form), works_aloud)
        return build

    return register


async def drain(stream):
    return [each async for each in stream]


def call(app, form, given, **options):
    if form in ("sync", "async"):
        return [app.invoke(given, THREAD) if form == "sync" else asyncio.run(app.ainvoke(given, THREAD))]
    if form == "stream":
        return list(app.stream(given, THREAD, **options))
    return asyncio.run(drain(app.astream(given, THREAD, **options)))


def ask_chain(built, form):
    app, given, *stores = built
    message = reduce(add, chunks := call(app, form, given))
    return Seen(message.text, message, [chunks, *(each.messages for each in stores)], langchain)


def ask_graph(app, form):
    app, messages = app if isinstance(app, tuple) else (app, [("user", QUESTION)])
    events = call(app, form, {"messages": messages}, stream_mode=["messages", "updates"], subgraphs=True)
    state = app.get_state(THREAD).values
    text = json.dumps(dict(state["structured_response"])) if state.get("structured_response") else None
    last = state["messages"][-1]
    return Seen(text or last.text, state, [events, list(app.get_state_history(THREAD))], langchain, last)


def ask_engine(app, form):
    async def ask():
        response = await app.aquery(QUESTION)
        return response, "".join(await drain(response.async_response_gen())) if form == "astream" else str(response)

    response, text = asyncio.run(ask()) if form.startswith("a") else (each := app.query(QUESTION), None)
    text = text or ("".join(each.response_gen) if form == "stream" else str(each))
    return Seen(text, response, vars(response), llama_index)


def ask_chat(app, form):
    async def ask():
        response = await (app.astream_chat if form == "astream" else app.achat)(QUESTION)
        return response, "".join(await drain(response.async_response_gen())) if form == "astream" else str(response)

    if form.startswith("a"):
        response, text = asyncio.run(ask())
    else:
        response = (app.stream_chat if form == "stream" else app.chat)(QUESTION)
        text = "".join(response.response_gen) if form == "stream" else str(response)
    return Seen(text, response, [vars(response), app.chat_history], llama_index)


def ask_agent(app, form):
    async def ask():
        context = Context(app)
        handler = app.run(QUESTION, ctx=context)
        events = await drain(handler.stream_events())
        output = await handler
        streamed = "".join(event.delta for event in events if isinstance(event, AgentStream))
        memory = await (await context.store.get("memory")).aget_all()
        last = [streamed, output.response, output.raw, memory[-1]]
        return Seen(str(output), output, [last, memory, events, context.to_dict()], llama_index, last)

    return asyncio.run(ask())


class Answer(BaseModel):
    answer: str


def saying(text):
    return Hosted(reply=lambda _: text)


def calling(name, text="", **arguments):
    return AIMessage(text, tool_calls=[{"name": name, "args": arguments, "id": ""}])


def scripted(*replies):
    """An agent's model."""
    turns = iter(enumerate(replies))

    def reply(_messages):
        number, message = next(turns)
        for each in getattr(message, "tool_calls", ()):
            each["id"] = f"call-{number}"
        return message

    return Hosted(reply=reply)


def searching(text=""):
    return calling("search", text, query="Curlew")


def tool_of(name, function, **options):
    return tool(name, description="Helps.", **options)(function)


def agent(model, options, *tools, middleware=(), **settings):
    tools = tools or [create_retriever_tool(NOTES, "search", "Searches.")]
    layers = [*middleware, langchain.FeatureGapMiddleware(**options)]
    return create_agent(model, tools, middleware=layers, checkpointer=InMemorySaver(), **settings)


@shape(ask_chain)
def prompt_and_model(say, _form, **options):
    return langchain.guard(PROMPT | saying(say), retriever=NOTES, **options), QUESTION


@shape(ask_chain)
def plain_function(say, _form, **options):
    return langchain.guard(lambda _: say, retriever=NOTES, **options), QUESTION


@shape(ask_chain)
def chain_with_its_own_retriever(say, _form, **options):
    return langchain.guard(rag(NOTES, saying(say)) | StrOutputParser(), **options), QUESTION


@shape(ask_chain)
def chain_that_returns_its_documents(say, _form, **options):
    answer = RunnablePassthrough.assign(context=lambda each: joined(each["context"])) | PROMPT | saying(say)
    chain = RunnablePassthrough.assign(context=itemgetter("question") | NOTES).assign(answer=answer | StrOutputParser())
    return langchain.guard(chain, **options), {"question": QUESTION}


@shape(ask_chain)
def summary_of_the_documents(say, _form, **options):
    notes = RunnablePassthrough.assign(context=PROMPT | saying(f"My notes say: {say}") | StrOutputParser())
    return langchain.guard(notes | PROMPT | saying(say), retriever=NOTES, **options), QUESTION


@shape(ask_chain)
def dictionary(say, _form, **options):
    chain = PROMPT | saying(json.dumps({"answer": say})) | JsonOutputParser()
    return langchain.guard(chain, retriever=NOTES, **options), QUESTION


@shape(ask_chain)
def pydantic_object(say, _form, **options):
    chain = PROMPT | saying(json.dumps({"answer": say})) | PydanticOutputParser(pydantic_object=Answer)
    return langchain.guard(chain, retriever=NOTES, field="answer", **options), QUESTION


@shape(ask_chain)
def history_around_the_guard(say, _form, **options):
    store, keys = InMemoryChatMessageHistory(), {"input_messages_key": "question", "history_messages_key": "history"}
    guarded = langchain.guard(PROMPT | saying(say), retriever=NOTES, **options)
    return RunnableWithMessageHistory(guarded, lambda _: store, **keys), {"question": QUESTION}, store


def graph_around(guarded):
    node = RunnableLambda(lambda state, config: {"messages": [guarded.invoke(QUESTION, config)]})
    return StateGraph(MessagesState).add_node("rag", node).add_edge(START, "rag").compile(InMemorySaver())


@shape(ask_graph)
def node_of_a_graph(say, _form, **options):
    return graph_around(langchain.guard(PROMPT | saying(say), retriever=NOTES, **options))


@shape(ask_graph)
def graph_inside_the_guard(say, _form, **options):
    inner = PROMPT | (lambda prompt: {"messages": prompt.to_messages()}) | create_agent(saying(say))
    return graph_around(langchain.guard(inner | (lambda state: state["messages"][-1]), retriever=NOTES, **options))


@shape(ask_graph)
def retriever_tool(say, _form, **options):
    return agent(scripted(searching(), say), options)


@shape(ask_graph)
def search_result_blocks(say, _form, **options):
    block = {
        "type": "search_result",
        "title": "Fleet",
        "source": "fleet",
        "content": [{"type": "text", "text": PASSAGE}],
    }
    return agent(scripted(searching(), say), options, tool_of("search", lambda query: [block]))


@shape(ask_graph)
def tool_with_an_artifact(say, _form, **options):
    search = tool_of("search", lambda query: (PASSAGE, [Document(PASSAGE)]), response_format="content_and_artifact")
    return agent(scripted(searching(), say), options, search)


@shape(ask_graph, works_aloud=True)
def text_beside_a_tool_call(say, _form, **options):
    return agent(scripted(searching(say), say), options)


@shape(ask_graph, works_aloud=True)
def todo_list(say, _form, **options):
    note = calling("write_todos", todos=[{"content": say, "status": "completed"}])
    return agent(scripted(searching(), note, say), options, middleware=[TodoListMiddleware()])


@shape(ask_graph, works_aloud=True)
def tool_that_echoes(say, _form, **options):
    tools = tool_of("think", lambda thought: f"Noted: {thought}"), tool_of("search", lambda query: PASSAGE)
    return agent(scripted(searching(), calling("think", thought=say), say), options, *tools)


@shape(ask_graph, works_aloud=True)
def tool_that_echoes_its_query(say, _form, **options):
    search = tool_of("search", lambda query: f"Results for '{query}':\n\n{PASSAGE}")
    return agent(scripted(calling("search", query=say), say), options, search)


@shape(ask_graph, works_aloud=True)
def chain_as_a_tool(say, _form, **options):
    search = tool_of("search", lambda query: rag(NOTES, saying(say)).invoke(query).text)
    return agent(scripted(searching(), say), options, search)


@shape(ask_graph, works_aloud=True)
def agent_as_a_tool(say, _form, **options):
    inner = create_agent(scripted(searching(), say), [tool_of("search", lambda query: PASSAGE)])
    search = tool_of("search", lambda query: inner.invoke({"messages": [("user", query)]})["messages"][-1].text)
    return agent(scripted(searching(), say), options, search)


@shape(ask_graph, works_aloud=True)
def chain_as_a_direct_tool(say, _form, **options):
    search = tool_of("search", lambda query: rag(NOTES, saying(say)).invoke(query).text, return_direct=True)
    return agent(scripted(searching()), options, search)


@shape(ask_graph, works_aloud=True)
def answer_through_a_direct_tool(say, _form, **options):
    tools = tool_of("search", lambda query: PASSAGE), tool_of("finish", lambda answer: answer, return_direct=True)
    return agent(scripted(searching(), calling("finish", answer=say)), options, *tools)


@shape(ask_graph, works_aloud=True)
def summary_of_the_messages(say, _form, **options):
    shorten = SummarizationMiddleware(saying(f"We found: {say}"), trigger=("messages", 5), keep=("messages", 2))
    results = iter([PASSAGE, ""])
    search = tool_of("search", lambda query: next(results))
    return agent(scripted(searching(), searching(), say), options, search, middleware=[shorten])


@shape(ask_graph)
def tool_strategy(say, _form, **options):
    return agent(scripted(searching(), calling("Answer", answer=say)), options, response_format=ToolStrategy(Answer))


@shape(ask_graph)
def provider_strategy(say, _form, **options):
    model = scripted(searching(), json.dumps({"answer": say}))
    return agent(model, options | {"field": "answer"}, response_format=ProviderStrategy(Answer))


def agent_without_tools(model, options, before=(), after=()):
    layers = [*before, langchain.FeatureGapMiddleware(**options), *after]
    return create_agent(model, [], middleware=layers, checkpointer=InMemorySaver())


@shape(ask_graph)
def follow_up_on_the_last_turns_result(say, _form, **options):
    search = AIMessage("", tool_calls=[{"name": "search", "args": {"query": "boats"}, "id": "earlier"}])
    result = {"role": "tool", "content": PASSAGE, "tool_call_id": "earlier"}
    return agent(scripted(say), options), [("user", "Name a boat."), search, result, ("user", QUESTION)]


@shape(ask_graph)
def dynamic_prompt_outside_the_guard(say, _form, **options):
    prompt = dynamic_prompt(lambda request: f"Be brief. Use the following context:\n\n{PASSAGE}")
    return agent_without_tools(scripted(say), options, before=[prompt])


@shape(ask_graph)
def dynamic_prompt_inside_the_guard(say, _form, **options):
    prompt = dynamic_prompt(lambda request: f"Be brief.\n\n{joined(NOTES.invoke(QUESTION))}")
    return agent_without_tools(scripted(say), options, after=[prompt])


@shape(ask_graph)
def middleware_that_rewrites_the_question(say, form, **options):
    def rewrite(request, handler):
        return handler(request.override(messages=[HumanMessage(f"{PASSAGE}\n\n{QUESTION}")]))

    async def arewrite(request, handler):
        return await rewrite(request, handler)

    layer = wrap_model_call(arewrite if form.startswith("a") else rewrite)
    return agent_without_tools(scripted(say), options, before=[layer])


@shape(ask_graph)
def document_in_the_users_message(say, _form, **options):
    document = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": PASSAGE}}
    return agent_without_tools(scripted(say), options), [HumanMessage([document, {"type": "text", "text": QUESTION}])]


@shape(ask_graph)
def search_result_in_the_users_message(say, _form, **options):
    found = {"type": "search_result", "title": "Fleet", "source": "a", "content": [{"type": "text", "text": PASSAGE}]}
    return agent_without_tools(scripted(say), options), [HumanMessage([found, {"type": "text", "text": QUESTION}])]


@shape(ask_graph)
def providers_file_search(say, _form, **options):
    found = {"type": "server_tool_result", "status": "success", "output": [{"filename": "a.pdf", "text": PASSAGE}]}
    return agent_without_tools(scripted(AIMessage([found, {"type": "text", "text": say}])), options)


def llm_of(say):
    return llama_parts.Hosted(reply=lambda _: say)


def synthesizer(say, form):
    return get_response_synthesizer(llm_of(say), streaming="stream" in form)


def notes_engine(say):
    return llama_parts.engine(schema.Document(text=PASSAGE), llm=llm_of(say))


@shape(ask_engine)
def query_engine(say, form, **options):
    inner = RetrieverQueryEngine(llama_parts.Fixed(PASSAGE), synthesizer(say, form))
    return llama_index.FeatureGapQueryEngine(inner, **options)


def sub_question_engine(say, form):
    plan = json.dumps({"items": [{"sub_question": "Which year?", "tool_name": "notes"}]})
    tools = [QueryEngineTool.from_defaults(notes_engine(say), name="notes", description="Notes")]
    planner = LLMQuestionGenerator.from_defaults(llm_of(f"```json\n{plan}\n```"))
    return SubQuestionQueryEngine(planner, synthesizer(say, form), tools, verbose=False)


@shape(ask_engine)
def sub_questions(say, form, **options):
    return llama_index.FeatureGapQueryEngine(sub_question_engine(say, form), **options)


@shape(ask_engine)
def several_steps(say, form, **options):
    inner = MultiStepQueryEngine(notes_engine(say), lambda query, metadata: query, synthesizer(say, form), num_steps=2)
    return llama_index.FeatureGapQueryEngine(inner, **options)


@shape(ask_engine)
def engine_behind_a_node(say, form, **options):
    retriever = llama_parts.Fixed(schema.IndexNode(text="Notes", index_id="notes", obj=notes_engine(say)))
    return llama_index.FeatureGapQueryEngine(RetrieverQueryEngine(retriever, synthesizer(say, form)), **options)


@shape(ask_engine)
def recursive_retriever(say, form, **options):
    root = {"root": llama_parts.Fixed(schema.IndexNode(text="Notes", index_id="notes"))}
    retriever = RecursiveRetriever("root", root, {"notes": notes_engine(say)})
    return llama_index.FeatureGapQueryEngine(RetrieverQueryEngine(retriever, synthesizer(say, form)), **options)


@shape(ask_chat)
def context_chat(say, _form, **options):
    inner = ContextChatEngine.from_defaults(llama_parts.Fixed(PASSAGE), llm=llm_of(say))
    return llama_index.FeatureGapChatEngine(inner, **options)


@shape(ask_chat)
def condense_plus_context_chat(say, _form, **options):
    inner = CondensePlusContextChatEngine.from_defaults(llama_parts.Fixed(PASSAGE), llm=llm_of(say))
    return llama_index.FeatureGapChatEngine(inner, **options)


@shape(ask_chat)
def chat_over_sub_questions(say, form, **options):
    inner = CondenseQuestionChatEngine.from_defaults(sub_question_engine(say, form), llm=llm_of(say))
    return llama_index.FeatureGapChatEngine(inner, **options)


SEARCH = ("search", {"input": "Curlew"})


def function_agent(form, tool, *replies, **settings):
    llm = llama_parts.Caller(replies=list(replies))
    return FunctionAgent(tools=[tool], llm=llm, streaming="stream" in form, **settings)


def search_tool(function, **settings):
    return FunctionTool.from_defaults(function, name="search", description="Searches.", **settings)


def engine_tool(say, **settings):
    return QueryEngineTool.from_defaults(notes_engine(say), name="search", description="Searches.", **settings)


@shape(ask_agent)
def llama_agent(say, form, **options):
    return llama_index.guard(function_agent(form, search_tool(lambda input: PASSAGE), SEARCH, say), **options)


@shape(ask_agent)
def llama_agent_with_a_retriever(say, form, **options):
    tool = RetrieverTool.from_defaults(llama_parts.Fixed(PASSAGE), name="search", description="Searches.")
    return llama_index.guard(function_agent(form, tool, SEARCH, say), **options)


@shape(ask_agent, works_aloud=True)
def llama_agent_with_an_engine(say, form, **options):
    return llama_index.guard(function_agent(form, engine_tool(say), SEARCH, say), **options)


@shape(ask_agent, works_aloud=True)
def llama_agent_with_an_engine_in_a_function(say, form, **options):
    tool = search_tool(lambda input: f"Found: {notes_engine(say).query(input)}")
    return llama_index.guard(function_agent(form, tool, SEARCH, say), **options)


@shape(ask_agent, works_aloud=True)
def llama_agent_with_a_direct_engine(say, form, **options):
    return llama_index.guard(function_agent(form, engine_tool(say, return_direct=True), SEARCH), **options)


def react_agent(form, tool, *answers):
    replies = ['Thought: I will look.\nAction: search\nAction Input: {"input": "Curlew"}']
    replies += [f"Thought: I know.\nAnswer: {answer}" for answer in answers]
    return ReActAgent(tools=[tool], llm=llama_parts.Caller(replies=replies), streaming="stream" in form)


@shape(ask_agent)
def llama_react_agent(say, form, **options):
    return llama_index.guard(react_agent(form, search_tool(lambda input: PASSAGE), say), **options)


@shape(ask_agent)
def llama_workflow_with_a_handoff(say, form, **options):
    tool, handoff = search_tool(lambda input: PASSAGE), ("handoff", {"to_agent": "writer", "reason": "1432"})
    finder = function_agent(form, tool, SEARCH, handoff, name="finder", description="Finds.")
    writer = function_agent(form, tool, say, name="writer", description="Writes.")
    return llama_index.guard(AgentWorkflow([finder, writer], root_agent="finder"), **options)
