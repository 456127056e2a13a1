"""The HTTP server behind `featuregap serve`, for `Scorer.connect` and for OpenAI's clients."""

from featuregap_rag.extras import require

require("serve", "fastapi", "uvicorn", "prometheus_client")

from .app import create_app  # noqa: E402

__all__ = ["create_app"]
