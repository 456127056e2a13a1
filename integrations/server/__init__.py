"""One model for many workers: the HTTP server behind `featuregap serve` and `Scorer.connect`."""

from ..extras import require

require("serve", "fastapi", "uvicorn", "prometheus_client")

from .app import create_app  # noqa: E402

__all__ = ["create_app"]
