# Every stage with the real models, on so little data that it shows only that they work.
extends: quickstart
agent:
  max_turns: 2
  max_new_tokens: 32
warmstart:
  limit: 4
  epochs: 3
collect:
  tasks: 2
  group_size: 4
  extra_episodes: 0
  stop_at_error: false
  temperature: 1
score:
  judge: google/flan-t5-small
  reranker: null  # It would be one more download.
eval:
  limit: 2
