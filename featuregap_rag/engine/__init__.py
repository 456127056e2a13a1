"""Everything that touches torch: loading a model, running it, and recording what happens inside."""
