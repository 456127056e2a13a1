"""Rows, the files that they come in, and the practice set."""
