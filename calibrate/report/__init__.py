"""The HTML report and the model card."""

from .card import model_card, probe_facts
from .page import render_report

__all__ = ["model_card", "probe_facts", "render_report"]
