# Learns on two CPU cores with no key. The values were tuned on dev tasks.
shard_tasks: 200
model:
  dtype: fastest
tools:
  max_output_chars: 400
agent:
  max_turns: 5
  max_new_tokens: 48
  concurrency: 512
warmstart:
  demonstrations: almanac:demonstrations
  epochs: 6  # Fewer or larger updates leave a much weaker start, and RL does not make up for it.
collect:
  tasks: 320
  # Equal samples cost nothing in the tree, so a large group is cheap exploration.
  group_size: 12
  stop_at_error: true
score:
  judge: google/flan-t5-small
  reranker: cross-encoder/ms-marco-MiniLM-L6-v2
