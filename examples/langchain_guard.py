"""Retrieve again when an answer is doubtful, and abstain when it stays so."""

from ferry import MODEL, QUESTIONS, langchain_store

from featuregap_rag import Policy, Scorer
from featuregap_rag.integrations.langchain import ChatFeatureGap, get_score, guard
from featuregap_rag.retrieval import more_passages

scorer = Scorer.load(MODEL)
store = langchain_store()
model = ChatFeatureGap(scorer=scorer)
app = guard(
    model.prompt | model,
    scorer=scorer,
    retriever=store.as_retriever(search_kwargs={"k": 2}),
    policy=Policy(max_retries=1, abstain_message="The handbook does not say."),
    retrieve=more_passages(store, k=2),
)

for question in QUESTIONS:
    message = app.invoke(question)
    print(f"accepted={get_score(message).accepted} {message.text}")
