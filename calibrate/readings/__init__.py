"""From rows to graded readings, here or on Ray, through a cache."""
