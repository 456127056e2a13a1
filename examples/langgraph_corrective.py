"""Corrective RAG as a graph: the score takes the place of the usual grading call to a second model."""

from typing import TypedDict

from ferry import MODEL, QUESTIONS, langchain_store
from langgraph.graph import END, START, StateGraph

from featuregap_rag import Policy, Score, Scorer

scorer, store, policy = Scorer.load(MODEL), langchain_store(), Policy(max_retries=1)


class State(TypedDict, total=False):
    question: str
    passages: list[str]
    attempts: list[dict]  # dumped scores, which any checkpointer can store
    answer: str


def retrieve(state: State) -> State:
    count = 2 * (1 + len(state["attempts"]))
    return {"passages": [each.page_content for each in store.similarity_search(state["question"], k=count)]}


def generate(state: State) -> State:
    scores = [*map(Score.model_validate, state["attempts"]), scorer.answer(state["question"], state["passages"])]
    outcome = policy.decide(scores, can_retry=True)
    held = [policy.held(score, retries) for retries, score in enumerate(scores)]  # a retry meets a stricter bar
    return {"attempts": [score.as_metadata() for score in held], "answer": outcome.answer if outcome else ""}


graph = StateGraph(State).add_sequence([retrieve, generate]).add_edge(START, "retrieve")
app = graph.add_conditional_edges("generate", lambda state: END if state["answer"] else "retrieve").compile()

for question in QUESTIONS:
    state = app.invoke({"question": question, "attempts": []})
    print(f"accepted={state['attempts'][-1]['accepted']} attempts={len(state['attempts'])} {state['answer']}")
