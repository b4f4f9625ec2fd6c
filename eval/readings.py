"""What a checkpoint made of each logged step. Every estimate is worked out from these."""

from pathlib import Path

from plangrad.records import Record
from plangrad.store import read_shard, write_shard

READINGS = "readings.parquet"


class StepReading(Record):
    state: str
    """Equal for steps that were decided from the same prompt, in any task."""
    action: str
    """Equal for the same tools with the same inputs, whatever the reasoning."""
    reward: float = 0.0
    """The part of the outcome that was paid after this step and before the next."""
    agreement: float
    """The share of the checkpoint's own replies in this state that take the logged action."""
    tool_agreement: float = 0.0
    """The share that call the same tools."""
    logprob: float = 0.0
    """Of the logged reply, under the checkpoint."""
    tokens: int = 1
    log_weight: float | None = None
    """The log of the checkpoint's chance of this reply over the logged agent's, where known."""
    fitted: float = 0.0
    """The fitted value of the checkpoint's replies that the logs do not have in this state."""


class Reading(Record):
    id: str
    task: str
    cluster: str
    """Its template, or else its task."""
    correct: bool
    steps: tuple[StepReading, ...]
    cut_off_in: str | None = None
    """The state in which it was stopped with its outcome open. Other steps may go on from it."""

    @property
    def outcome(self) -> float:
        return sum(step.reward for step in self.steps)


def write_readings(folder: Path, readings: list[Reading]) -> None:
    write_shard(folder / READINGS, Reading, readings)


def read_readings(folder: Path) -> list[Reading]:
    return read_shard(folder / READINGS, Reading)
