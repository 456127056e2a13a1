"""A chat prompt with manners. Scripted replies stand in for a hosted model; the local one only reads."""

from ferry import HOSTED_QUESTION, HOSTED_REPLIES, MODEL, langchain_store
from langchain_core.language_models import FakeListChatModel
from langchain_core.prompts import ChatPromptTemplate

from featuregap_rag import Scorer
from featuregap_rag.integrations.langchain import get_score, guard

system = "Greet the customer, answer in a list, cite your sources, and offer more help.\n\n{context}"
prompt = ChatPromptTemplate([("system", system), ("human", "{question}")])
retriever = langchain_store().as_retriever(search_kwargs={"k": 2})
app = guard(prompt | FakeListChatModel(responses=HOSTED_REPLIES), scorer=Scorer.load(MODEL), retriever=retriever)

for _ in HOSTED_REPLIES:
    message = app.invoke(HOSTED_QUESTION)
    print(f"accepted={get_score(message).accepted} {message.text!r}")
