"""A `CitationQueryEngine` under a guard. Scripted replies stand in for a hosted model; the local one only reads."""

from ferry import HOSTED_QUESTION, HOSTED_REPLIES, MODEL, llama_index, scripted_llm
from llama_index.core.query_engine import CitationQueryEngine

from featuregap_rag import Policy, Scorer
from featuregap_rag.integrations.llama_index import FeatureGapQueryEngine, get_score

citing = CitationQueryEngine.from_args(llama_index(), llm=scripted_llm(HOSTED_REPLIES))
engine = FeatureGapQueryEngine(citing, scorer=Scorer.load(MODEL), policy=Policy())

for _ in HOSTED_REPLIES:
    response = engine.query(HOSTED_QUESTION)
    print(f"accepted={get_score(response).accepted} {str(response)!r}")
