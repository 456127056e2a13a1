"""From graded readings to a probe's heads and threshold. No model runs here."""
