"""The ways in which an agent can be put together."""
