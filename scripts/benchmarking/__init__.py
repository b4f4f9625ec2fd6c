"""One GRPO update, timed in plangrad and in TRL on the same tokens."""
