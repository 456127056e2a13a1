"""Score a draft answer from the retrieved nodes. Under the probe's prompt, the draft is also the final answer."""

from ferry import MODEL, QUESTIONS, llama_index

from featuregap_rag import Scorer
from featuregap_rag.integrations.llama_index import FeatureGapLLM, FeatureGapPostprocessor, get_score

scorer = Scorer.load(MODEL)
llm = FeatureGapLLM(scorer=scorer)
engine = llama_index().as_query_engine(
    llm=llm,
    similarity_top_k=1,
    text_qa_template=llm.prompt,
    node_postprocessors=[FeatureGapPostprocessor(scorer=scorer)],
)

for question in QUESTIONS:
    response = engine.query(question)
    print(f"accepted={get_score(response).accepted} {response}")
