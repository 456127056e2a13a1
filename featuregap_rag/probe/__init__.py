"""The frozen probe, its store, the choice of one, and those that ship."""
