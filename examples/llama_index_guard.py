"""Score a query engine's final answer, retrieve again when it is doubtful, and abstain when it stays so."""

from ferry import MODEL, QUESTIONS, llama_index

from featuregap_rag import Policy, Scorer
from featuregap_rag.integrations.llama_index import FeatureGapLLM, FeatureGapQueryEngine, get_score
from featuregap_rag.retrieval import more_passages

scorer = Scorer.load(MODEL)
index = llama_index()
llm = FeatureGapLLM(scorer=scorer)
engine = FeatureGapQueryEngine(
    index.as_query_engine(llm=llm, text_qa_template=llm.prompt, similarity_top_k=2),
    scorer=scorer,
    policy=Policy(max_retries=1),
    retrieve=more_passages(index, k=2),
)

for question in QUESTIONS:
    response = engine.query(question)
    print(f"accepted={get_score(response).accepted} {response}")
