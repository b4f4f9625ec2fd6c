"""Whether an episode got its task right: the one rule for both scoring and evaluation."""

from plangrad.records import Episode
from plangrad.reward.grading import is_correct


def solved(episode: Episode) -> bool | None:
    """None where that cannot be said: after an outage, or with no gold answer."""
    task = episode.task
    if episode.logged_outcome is not None:
        return episode.logged_outcome > 0.5
    if episode.ending == "outage" or not (task.answers or task.unanswerable):
        return None
    if task.unanswerable:
        return episode.ending == "escalated"
    return is_correct(episode.answer, task.answers)
