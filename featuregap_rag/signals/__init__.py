"""A trace of one pass, and the signals, one a file, that turn it into a reading."""
