"""The paper's baselines and experiments, on any model: `python -m benchmarks.comparison --help`."""
