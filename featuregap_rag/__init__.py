"""The probability that a RAG answer is wrong, read from a local model's hidden states."""

from .errors import FeatureGapError, FeatureGapWarning
from .policy import Outcome, Policy
from .score import Score
from .scorer import Scorer

__all__ = ["FeatureGapError", "FeatureGapWarning", "Outcome", "Policy", "Score", "Scorer"]
