"""Score every answer of a chain, and change nothing else."""

from ferry import MODEL, QUESTIONS, langchain_store
from langchain_core.output_parsers import StrOutputParser
from langchain_core.runnables import RunnablePassthrough

from featuregap_rag import Score, Scorer
from featuregap_rag.integrations.langchain import ChatFeatureGap, FeatureGapCallback

scorer = Scorer.load(MODEL)
model = ChatFeatureGap(scorer=scorer)
retriever = langchain_store().as_retriever(search_kwargs={"k": 1})
context = retriever | (lambda documents: "\n\n".join(document.page_content for document in documents))
chain = {"context": context, "question": RunnablePassthrough()} | model.prompt | model | StrOutputParser()


def show(score: Score) -> None:
    print(f"accepted={score.accepted} uncertainty={score.uncertainty} {score.answer}")


callback = FeatureGapCallback(scorer, on_score=show)
for question in QUESTIONS:
    chain.invoke(question, {"callbacks": [callback]})
