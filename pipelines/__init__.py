"""The stages, the round loop and the command line."""
