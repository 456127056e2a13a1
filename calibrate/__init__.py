"""Fit a probe to your own rows, and measure one. The commands of the same names call these."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .calibration import calibrate
    from .evaluation import evaluate
    from .pretraining import pretrain

__all__ = ["calibrate", "evaluate", "pretrain"]

_MODULES = {"calibrate": ".calibration", "evaluate": ".evaluation", "pretrain": ".pretraining"}


def __getattr__(name: str) -> Any:
    """Imported on first use, since the command line lives in this package and `--help` should not wait for SciPy."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
