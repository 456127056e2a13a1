"""Decides what each forward pass reads: the batch, the prefix cache, and the thread that runs them."""
