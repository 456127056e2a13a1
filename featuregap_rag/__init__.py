"""The probability that a RAG answer is wrong, read from a local model's hidden states."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import FeatureGapError, FeatureGapWarning

if TYPE_CHECKING:
    from .policy import Outcome, Policy
    from .score import Score
    from .scorer import Scorer

__all__ = ["FeatureGapError", "FeatureGapWarning", "Outcome", "Policy", "Score", "Scorer"]

_MODULES = {"Outcome": ".policy", "Policy": ".policy", "Score": ".score", "Scorer": ".scorer"}


def __getattr__(name: str) -> Any:
    """Imported on first use, so that a command which scores nothing starts at once."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, getattr(import_module(_MODULES[name], __name__), name))


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
