"""Follows a reply as the model writes it: sampling, thinking, stop strings and tool calls."""
