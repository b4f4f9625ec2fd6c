"""What IQL made of each decision, stored so that reports need no model."""

from pathlib import Path

from plangrad.records import Record
from plangrad.store import read_shard

VALUES = "values.parquet"


class ValuedDecision(Record):
    state: str
    text: str
    """With `state`, as in the stored steps that made this decision."""
    count: int
    state_value: float
    action_value: float
    weight: float
    """In the policy's loss, for each of the `count` times that it was made."""


def read_values(train_folder: Path) -> list[ValuedDecision]:
    """Empty for another algorithm."""
    path = train_folder / VALUES
    return read_shard(path, ValuedDecision) if path.is_file() else []
