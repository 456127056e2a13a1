"""Trains the checker. These are the only gradients through the model."""
