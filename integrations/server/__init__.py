"""One model for many workers: the HTTP server behind `featuregap serve` and `Scorer.connect`."""

from ..extras import require

require("serve", "fastapi", "uvicorn", "prometheus_client")

from .app import check_address, create_app  # noqa: E402

__all__ = ["check_address", "create_app"]
