"""The recipes of what ships in the package."""
