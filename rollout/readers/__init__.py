"""A user's tasks, corpus and demonstrations, from files, folders or the Hub."""

from plangrad.rollout.readers.corpus import read_corpus
from plangrad.rollout.readers.demonstrations import read_demonstrations
from plangrad.rollout.readers.identity import source_identity
from plangrad.rollout.readers.tasks import read_tasks

__all__ = ["read_corpus", "read_demonstrations", "read_tasks", "source_identity"]
