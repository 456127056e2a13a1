"""Passages, prompts, words, sentences and claims. Needs no model and no NumPy."""
