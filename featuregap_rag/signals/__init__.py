"""Each module turns a trace into one vector."""
