"""How well the probes tell wrong answers from right ones."""
