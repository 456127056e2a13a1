"""LangChain: a callback to observe, a chat model to score in one pass, and `guard` and a middleware to enforce."""

from featuregap_rag.extras import require

require("langchain", "langchain_core", "langchain")

from .callback import FeatureGapCallback  # noqa: E402
from .chat_model import ChatFeatureGap  # noqa: E402
from .guarded_chain import guard  # noqa: E402
from .middleware import FeatureGapMiddleware  # noqa: E402
from .scores import get_score, get_sources  # noqa: E402

__all__ = ["ChatFeatureGap", "FeatureGapCallback", "FeatureGapMiddleware", "get_score", "get_sources", "guard"]
