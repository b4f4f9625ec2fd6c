# Questions on Wikipedia (Rajpurkar et al. 2016), answered by searching all the paragraphs of the
# dev set. No article is both trained and tested on.
# From a local copy: plangrad run squad tasks.folder=DIR
extends: quickstart
tasks:
  train: {hub: rajpurkar/squad, split: validation, by: template, part: [0, 0.6]}
tools:
  enabled: [search]
  corpus: {hub: rajpurkar/squad, split: validation}
  search_hits: 1
agent:
  max_turns: 2
warmstart:
  demonstrations: {hub: rajpurkar/squad, split: validation, by: template, part: [0, 0.6]}
  limit: 32
  epochs: 3
collect:
  tasks: 64
  group_size: 8
  extra_episodes: 0
  stop_at_error: false
score:
  judge: google/flan-t5-small
  reranker: cross-encoder/ms-marco-MiniLM-L6-v2
eval:
  suite: null
  heldout: {hub: rajpurkar/squad, split: validation, by: template, part: [0.6, 1]}
  limit: 200
