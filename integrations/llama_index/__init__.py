"""LlamaIndex: an LLM, a postprocessor, wrappers for query and chat engines, a guard for agents, and an evaluator."""

from featuregap_rag.extras import require

require("llama-index", "llama_index")

from .agent import guard  # noqa: E402
from .chat_engine import FeatureGapChatEngine  # noqa: E402
from .evaluator import FeatureGapEvaluator  # noqa: E402
from .llm import FeatureGapLLM  # noqa: E402
from .postprocessor import FeatureGapPostprocessor  # noqa: E402
from .query_engine import FeatureGapQueryEngine  # noqa: E402
from .scores import get_score, get_sources  # noqa: E402

__all__ = [
    "FeatureGapChatEngine",
    "FeatureGapEvaluator",
    "FeatureGapLLM",
    "FeatureGapPostprocessor",
    "FeatureGapQueryEngine",
    "get_score",
    "get_sources",
    "guard",
]
