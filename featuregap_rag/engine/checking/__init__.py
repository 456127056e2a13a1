"""The parts of the checker: its input, its adapter and its token head."""
