"""Corrective RAG as a graph: the score takes the place of the usual grading call to a second model."""

from typing import TypedDict

from ferry import MODEL, QUESTIONS, langchain_store
from langgraph.graph import END, START, StateGraph

from featuregap_rag import Policy, Score, Scorer

scorer = Scorer.load(MODEL)
store = langchain_store()
policy = Policy(max_retries=1)


class State(TypedDict, total=False):
    question: str
    passages: list[str]
    attempts: list[dict]  # dumped scores, which any checkpointer can store
    answer: str


def retrieve(state: State) -> State:
    """Fetch two more passages than the last attempt had."""
    count = 2 * (1 + len(state["attempts"]))
    documents = store.similarity_search(state["question"], k=count)
    return {"passages": [document.page_content for document in documents]}


def generate(state: State) -> State:
    """Write and score an answer. It stays empty while the policy wants another attempt."""
    scores = [Score.model_validate(attempt) for attempt in state["attempts"]]
    scores.append(scorer.answer(state["question"], state["passages"]))
    outcome = policy.decide(scores, can_retry=True)
    held = [policy.held(score, retries) for retries, score in enumerate(scores)]  # a retry meets a stricter bar
    return {"attempts": [score.as_metadata() for score in held], "answer": outcome.answer if outcome else ""}


def next_step(state: State) -> str:
    if state["answer"]:
        return END
    return "retrieve"


graph = StateGraph(State)
graph.add_sequence([retrieve, generate])
graph.add_edge(START, "retrieve")
graph.add_conditional_edges("generate", next_step)
app = graph.compile()

for question in QUESTIONS:
    state = app.invoke({"question": question, "attempts": []})
    print(f"accepted={state['attempts'][-1]['accepted']} attempts={len(state['attempts'])} {state['answer']}")
