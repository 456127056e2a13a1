"""An answer to its claims and citations."""
