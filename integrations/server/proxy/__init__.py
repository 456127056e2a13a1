"""OpenAI's API, in front of another server or of the scorer's own model."""
