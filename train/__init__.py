"""Learning from stored episodes, and exporting the result."""
