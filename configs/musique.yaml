# Questions of two to four hops (Trivedi et al. 2022). The corpus is the passages of the first
# 2,000 training questions; 40% of those questions are held out. The Hub copy is not the authors'.
# From a local copy: plangrad run musique tasks.folder=DIR
extends: quickstart
tasks:
  train: &train {hub: dgslibisey/MuSiQue, split: train, limit: 2000, part: [0, 0.6]}
tools:
  enabled: [search, scrape]
  corpus: {hub: dgslibisey/MuSiQue, split: train, limit: 2000}
  max_output_chars: 700
agent:
  max_turns: 5
  max_new_tokens: 96
warmstart:
  demonstrations: *train
  limit: 24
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
  heldout: {<<: *train, part: [0.6, 1]}
  limit: 200
