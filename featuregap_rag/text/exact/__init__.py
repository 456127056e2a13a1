"""Checks of what can be compared exactly: addresses, names in code, quantities and dates. They need no model."""
