"""Adapters for LangChain and LlamaIndex, and the HTTP server. Each needs its extra."""
