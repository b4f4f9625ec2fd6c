"""One GRPO update, timed in plangrad and in TRL on the same tokens."""

import os

# Nothing here is tracked, and with W&B offline, transformers prints a line among our results.
os.environ["WANDB_MODE"] = "disabled"
