"""The app's answers come from another model. Flan-T5 stands in for a hosted one; the local model only reads."""

from ferry import MODEL, QUESTIONS, langchain_store
from langchain_core.prompt_values import PromptValue
from langchain_core.prompts import PromptTemplate
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from featuregap_rag import Policy, Scorer
from featuregap_rag.integrations.langchain import get_score, guard

WRITER = "google/flan-t5-small"
POLICY = Policy(threshold=0.2)  # the shipped threshold suits a writer that is mostly right, and this one guesses
tokenizer = AutoTokenizer.from_pretrained(WRITER)
weights = AutoModelForSeq2SeqLM.from_pretrained(WRITER)


def other_model(prompt: PromptValue) -> str:
    inputs = tokenizer(prompt.to_string(), return_tensors="pt")
    tokens = weights.generate(**inputs, max_new_tokens=32)
    return tokenizer.decode(tokens[0], skip_special_tokens=True)


chain = PromptTemplate.from_template("{context}\n\nQuestion: {question}") | other_model
retriever = langchain_store().as_retriever(search_kwargs={"k": 2})
app = guard(chain, scorer=Scorer.load(MODEL), policy=POLICY, retriever=retriever)

for question in QUESTIONS:
    message = app.invoke(question)
    score = get_score(message)
    print(f"accepted={score.accepted} mode={score.mode} {message.text}")
