"""Shipped recipes and the built-in task pack."""
