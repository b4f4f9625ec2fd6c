"""Builds the built-in task pack: an almanac of real facts, and questions about it."""
