"""A user's tasks, corpus and demonstrations, from JSONL, JSON, CSV, TSV or Parquet."""

from plangrad.rollout.readers.corpus import read_corpus
from plangrad.rollout.readers.demonstrations import read_demonstrations
from plangrad.rollout.readers.identity import source_identity
from plangrad.rollout.readers.tasks import read_tasks

__all__ = ["read_corpus", "read_demonstrations", "read_tasks", "source_identity"]
